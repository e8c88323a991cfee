#include "oarlock/optimize/grid/optimal_power_flow.h"

#include <complex>
#include <map>
#include <numbers>
#include <numeric>

namespace oarlock::optimize::grid {
namespace {

using Numbers = std::vector<std::int64_t>;

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

/// The numbers below `count` for which `keep` holds.
template <class Keep>
Numbers select(std::size_t count, const Keep& keep) {
  Numbers kept;
  for (std::size_t k = 0; k < count; ++k) {
    if (keep(k)) kept.push_back(static_cast<std::int64_t>(k));
  }
  return kept;
}

template <class Item, class Read>
auto column(const std::vector<Item>& items, const Read& read) {
  std::vector<decltype(read(items.front()))> values;
  values.reserve(items.size());
  for (const Item& item : items) values.push_back(read(item));
  return values;
}

/// The live part of a case, renumbered.
struct Network {
  explicit Network(const Case& grid)
      : base(grid.base_mva),
        bus_rows(
            select(grid.buses.size(), [&](std::size_t k) { return grid.buses[k].in_service; })),
        generator_rows(select(grid.generators.size(),
                              [&](std::size_t k) { return grid.is_live(grid.generators[k]); })) {
    std::vector<std::size_t> place(grid.buses.size());
    for (const std::int64_t row : bus_rows) {
      place[row] = buses.size();
      buses.push_back(grid.buses[row]);
    }
    for (const std::int64_t row : generator_rows) {
      Generator& generator = generators.emplace_back(grid.generators[row]);
      generator.bus = place[generator.bus];
    }
    for (Branch branch : grid.branches) {
      if (!grid.is_live(branch)) continue;
      branch.from = place[branch.from];
      branch.to = place[branch.to];
      branches.push_back(branch);
    }
    give_each_island_a_reference();
  }

  /// Without one, an island's angles could all turn together at no cost.
  void give_each_island_a_reference() {
    std::vector<std::size_t> leader(buses.size());
    std::iota(leader.begin(), leader.end(), 0);
    const auto island_of = [&](std::size_t bus) {
      for (; leader[bus] != bus; bus = leader[bus]) leader[bus] = leader[leader[bus]];
      return bus;
    };
    for (const Branch& branch : branches) leader[island_of(branch.from)] = island_of(branch.to);
    std::vector<bool> has_reference(buses.size());
    for (std::size_t bus = 0; bus < buses.size(); ++bus) {
      if (buses[bus].is_reference) has_reference[island_of(bus)] = true;
    }
    for (std::size_t bus = 0; bus < buses.size(); ++bus) {
      if (!has_reference[island_of(bus)]) buses[bus].is_reference = true;
      has_reference[island_of(bus)] = true;
    }
  }

  double base;
  Numbers bus_rows;
  Numbers generator_rows;
  std::vector<Bus> buses;
  std::vector<Generator> generators;
  std::vector<Branch> branches;
};

/// The power that leaves a bus into a branch is conj(own) · v² + conj(mutual) · V · conj(V_far).
struct BranchEnd {
  std::int64_t bus;
  std::int64_t far_bus;
  std::complex<double> own;
  std::complex<double> mutual;
  double rating;  // per unit
};

/// All from ends, then all to ends.
std::vector<BranchEnd> branch_ends(const Network& network) {
  const std::size_t count = network.branches.size();
  std::vector<BranchEnd> ends(2 * count);
  for (std::size_t k = 0; k < count; ++k) {
    const Branch& branch = network.branches[k];
    const auto from = static_cast<std::int64_t>(branch.from);
    const auto to = static_cast<std::int64_t>(branch.to);
    const std::complex<double> series = 1.0 / std::complex(branch.r, branch.x);
    const std::complex<double> charged = series + std::complex(0.0, branch.b / 2);
    const std::complex<double> ratio = branch.tap * std::polar(1.0, radians(branch.shift));
    const double rating = branch.rating / network.base;
    ends[k] = {from, to, charged / std::norm(ratio), -series / std::conj(ratio), rating};
    ends[count + k] = {to, from, charged, -series / ratio, rating};
  }
  return ends;
}

class Builder {
 public:
  Builder(const Network& network, const Device& device)
      : core(device),
        va(add_angles(network)),
        vm(add_bounded(network.buses, &Bus::vmin, &Bus::vmax, 1, 1.0, "vm")),
        pg(add_bounded(network.generators, &Generator::pmin, &Generator::pmax, network.base, 0,
                       "pg")),
        qg(add_bounded(network.generators, &Generator::qmin, &Generator::qmax, network.base, 0,
                       "qg")),
        active(add_balance(network, pg, &Bus::pd, [](const Bus& bus) { return bus.gs; })),
        reactive(add_balance(network, qg, &Bus::qd, [](const Bus& bus) { return -bus.bs; })) {
    add_flows(branch_ends(network));
    add_angle_limits(network.branches);
    add_polynomial_costs(network);
    add_piecewise_costs(network);
  }

  Core core;
  Block va;
  Block vm;
  Block pg;
  Block qg;
  Constraint active;
  Constraint reactive;

 private:
  Block add_angles(const Network& network) {
    const auto limit = [&](double bound) {
      return column(network.buses, [=](const Bus& bus) { return bus.is_reference ? 0 : bound; });
    };
    return core.add_var(std::ssize(network.buses),
                        {.lvar = limit(-kInfinity), .uvar = limit(kInfinity), .name = "va"});
  }

  template <class Item>
  Block add_bounded(const std::vector<Item>& items, double Item::*lower, double Item::*upper,
                    double unit, double start, const char* name) {
    return core.add_var(
        std::ssize(items),
        {.start = start,
         .lvar = column(items, [=](const Item& item) { return item.*lower / unit; }),
         .uvar = column(items, [=](const Item& item) { return item.*upper / unit; }),
         .name = name});
  }

  /// shunt + flows − generation = −load, so that the multiplier is the price of load.
  Constraint add_balance(const Network& network, const Block& output, double Bus::*load,
                         double (*shunt)(const Bus&)) {
    const auto& buses = network.buses;
    const auto supply = column(buses, [&](const Bus& bus) { return -(bus.*load) / network.base; });
    Constraint balance =
        core.add_con(0, Range(std::ssize(buses)), {.lcon = supply, .ucon = supply});

    const Numbers shunted =
        select(buses.size(), [&](std::size_t k) { return shunt(buses[k]) != 0; });
    const auto admittance = column(shunted, [&](auto k) { return shunt(buses[k]) / network.base; });
    core.add_terms(
        balance, [&](const Expr& s) { return std::pair(s["bus"], s["y"] * abs2(vm[s["bus"]])); },
        IndexSet::table(shunted.size()).add_field("bus", shunted).add_field("y", admittance));

    const Numbers all = select(output.size(), [](std::size_t) { return true; });
    const Numbers at = column(all, [&](auto k) { return std::int64_t(network.generators[k].bus); });
    core.add_terms(
        balance, [&](const Expr& g) { return std::pair(g["bus"], -output[g["k"]]); },
        IndexSet::table(all.size()).add_field("k", all).add_field("bus", at));
    return balance;
  }

  void add_flows(const std::vector<BranchEnd>& ends) {
    const auto read = [&](const auto& field) { return column(ends, field); };
    VariableOptions limits{.lvar = read([](const BranchEnd& end) { return -end.rating; }),
                           .uvar = read([](const BranchEnd& end) { return end.rating; })};
    const Block p = core.add_var(std::ssize(ends), limits);
    const Block q = core.add_var(std::ssize(ends), limits);

    // Each flow is the real part of a product; the reactive one has its admittances turned by 90°.
    for (const bool is_active : {true, false}) {
      const Block& flow = is_active ? p : q;
      const auto turn = is_active ? std::complex(1.0, 0.0) : std::complex(0.0, 1.0);
      IndexSet table = IndexSet::table(ends.size());
      table.add_field("k", select(ends.size(), [](std::size_t) { return true; }))
          .add_field("bus", read([](const BranchEnd& end) { return end.bus; }))
          .add_field("far", read([](const BranchEnd& end) { return end.far_bus; }))
          .add_field("own", read([=](const BranchEnd& end) { return std::real(turn * end.own); }))
          .add_field("g", read([=](const BranchEnd& end) { return std::real(turn * end.mutual); }))
          .add_field("b", read([=](const BranchEnd& end) { return std::imag(turn * end.mutual); }));
      const auto definition = [&](const Expr& e) {
        const Expr angle = va[e["bus"]] - va[e["far"]];
        const Expr v = vm[e["bus"]];
        const Expr coupling = e["g"] * cos(angle) + e["b"] * sin(angle);
        return flow[e["k"]] - e["own"] * abs2(v) - v * vm[e["far"]] * coupling;
      };
      core.add_con(definition, table);
      core.add_terms(
          is_active ? active : reactive,
          [&](const Expr& e) { return std::pair(e["bus"], flow[e["k"]]); }, table);
    }

    const Numbers rated =
        select(ends.size(), [&](std::size_t k) { return ends[k].rating < kInfinity; });
    core.add_con([&](const Expr& k) { return abs2(p[k]) + abs2(q[k]); }, IndexSet::list(rated),
                 {.lcon = -kInfinity,
                  .ucon = column(rated, [&](auto k) { return ends[k].rating * ends[k].rating; })});
  }

  void add_angle_limits(std::vector<Branch> branches) {
    std::erase_if(branches, [](const Branch& branch) {
      return branch.angle_min == -kInfinity && branch.angle_max == kInfinity;
    });
    IndexSet table = IndexSet::table(branches.size());
    table.add_field("from", column(branches, [](const Branch& b) { return std::int64_t(b.from); }))
        .add_field("to", column(branches, [](const Branch& b) { return std::int64_t(b.to); }));
    core.add_con([&](const Expr& b) { return va[b["from"]] - va[b["to"]]; }, table,
                 {.lcon = column(branches, [](const Branch& b) { return radians(b.angle_min); }),
                  .ucon = column(branches, [](const Branch& b) { return radians(b.angle_max); })});
  }

  /// One pattern for each power of the output.
  void add_polynomial_costs(const Network& network) {
    std::map<std::size_t, std::pair<Numbers, std::vector<double>>> by_power;
    for (std::size_t k = 0; k < network.generators.size(); ++k) {
      const Cost& cost = network.generators[k].cost;
      for (std::size_t power = 0; cost.points.empty() && power < cost.coefficients.size();
           ++power) {
        if (cost.coefficients[power] == 0) continue;
        by_power[power].first.push_back(static_cast<std::int64_t>(k));
        by_power[power].second.push_back(cost.coefficients[power]);
      }
    }
    for (const auto& [power, terms] : by_power) {
      const auto exponent = static_cast<double>(power);
      core.add_obj([&](const Expr& t) { return t["c"] * pow(network.base * pg[t["k"]], exponent); },
                   IndexSet::table(terms.first.size())
                       .add_field("k", terms.first)
                       .add_field("c", terms.second));
    }
  }

  /// Each such cost is a variable that lies above all of its pieces. It is in units of the
  /// steepest piece's cost for one per-unit of power, so that it is scaled like the other
  /// variables.
  void add_piecewise_costs(const Network& network) {
    std::vector<double> units;
    Numbers owners;
    Numbers generators;
    std::vector<double> slopes;
    std::vector<double> intercepts;
    for (std::size_t k = 0; k < network.generators.size(); ++k) {
      const auto& points = network.generators[k].cost.points;
      if (points.empty()) continue;
      const auto slope = [&](std::size_t i) {
        return (points[i].cost - points[i - 1].cost) / (points[i].mw - points[i - 1].mw);
      };
      const double unit =
          network.base * std::max({std::abs(slope(1)), std::abs(slope(points.size() - 1)), 1e-2});
      for (std::size_t i = 1; i < points.size(); ++i) {
        owners.push_back(std::ssize(units));
        generators.push_back(static_cast<std::int64_t>(k));
        slopes.push_back(slope(i) * network.base / unit);
        intercepts.push_back((points[i].cost - slope(i) * points[i].mw) / unit);
      }
      units.push_back(unit);
    }
    const Block cost = core.add_var(std::ssize(units));
    const Block unit = core.add_par(units);
    core.add_obj([&](const Expr& k) { return unit[k] * cost[k]; }, Range(std::ssize(units)));
    IndexSet pieces = IndexSet::table(owners.size());
    pieces.add_field("owner", owners).add_field("k", generators).add_field("slope", slopes);
    core.add_con([&](const Expr& s) { return cost[s["owner"]] - s["slope"] * pg[s["k"]]; }, pieces,
                 {.lcon = intercepts, .ucon = kInfinity});
  }
};

std::vector<double> spread(std::span<const double> values, const Numbers& rows, std::size_t count,
                           double factor = 1) {
  std::vector<double> all(count, 0.0);
  for (std::size_t k = 0; k < rows.size(); ++k) all[rows[k]] = factor * values[k];
  return all;
}

}  // namespace

struct OptimalPowerFlow::Formulation {
  Formulation(const Case& grid, const Device& device)
      : buses(grid.buses.size()),
        generators(grid.generators.size()),
        network(grid),
        blocks(network, device),
        model(blocks.core) {}

  std::size_t buses;
  std::size_t generators;
  Network network;
  Builder blocks;
  Model model;
};

OptimalPowerFlow::OptimalPowerFlow(const Case& grid, const Device& device) {
  grid.validate();
  formulation_ = std::make_unique<Formulation>(grid, device);
}

OptimalPowerFlow::OptimalPowerFlow(OptimalPowerFlow&& other) noexcept = default;
OptimalPowerFlow& OptimalPowerFlow::operator=(OptimalPowerFlow&& other) noexcept = default;
OptimalPowerFlow::~OptimalPowerFlow() = default;

const Model& OptimalPowerFlow::model() const { return formulation_->model; }

OperatingPoint OptimalPowerFlow::operating_point(const Solution& solution) const {
  const Network& network = formulation_->network;
  const Builder& blocks = formulation_->blocks;
  const auto by_bus = [&](std::span<const double> values, double factor) {
    return spread(values, network.bus_rows, formulation_->buses, factor);
  };
  const auto by_generator = [&](std::span<const double> values) {
    return spread(values, network.generator_rows, formulation_->generators);
  };
  return {by_bus(solution[blocks.vm], 1),
          by_bus(solution[blocks.va], 1),
          by_generator(solution[blocks.pg]),
          by_generator(solution[blocks.qg]),
          by_bus(solution.multipliers(blocks.active), 1 / network.base),
          by_bus(solution.multipliers(blocks.reactive), 1 / network.base)};
}

}  // namespace oarlock::optimize::grid
