#include "oarlock/optimize/formats/matpower_fields.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>

#include "oarlock/core/error.h"
#include "oarlock/core/text.h"

namespace oarlock::optimize {
namespace {

/// Notes, and what MATPOWER and PYPOWER add to a case when they solve it.
constexpr std::array<std::string_view, 24> kIgnoredFields = {
    "areas", "comments", "cost", "description", "et",      "f",   "genid",   "iterations",
    "lin",   "mu",       "name", "nlc",         "nle",     "nli", "nln",     "om",
    "order", "qdc",      "raw",  "source",      "success", "var", "version", "x"};

std::string_view meaning_of(std::string_view field) {
  const std::string_view head = field.substr(0, field.find('.'));
  if (head == "A" || head == "l" || head == "u") return " (extra constraints)";
  if (head == "N" || head == "H" || head == "Cw" || head == "fparm") return " (extra costs)";
  if (head == "if") return " (interface limits)";
  if (head == "userfcn") return " (callbacks)";
  return "";
}

/// One row of a table. Columns count from 1, as in MATPOWER's manual.
class Row {
 public:
  Row(const MatpowerFields& fields, std::string_view table, const MatlabMatrix& matrix,
      std::size_t number)
      : fields_(fields),
        table_(table),
        number_(number),
        line_(matrix.rows[number].line),
        values_(matrix.numbers.data() + matrix.rows[number].begin, matrix.rows[number].size) {}

  std::size_t size() const { return values_.size(); }

  /// It may be infinite.
  double limit(std::size_t column, std::string_view name) const {
    if (column > size()) fail(concat("it ends before column ", column, " (", name, ")"));
    if (std::isnan(values_[column - 1])) fail(concat(name, " (column ", column, ") is NaN"));
    return values_[column - 1];
  }

  double number(std::size_t column, std::string_view name) const {
    const double value = limit(column, name);
    if (std::isinf(value)) fail(concat(name, " (column ", column, ") is infinite"));
    if (std::abs(value) > grid::Case::kLargestNumber) {
      fail(concat(name, " (column ", column, ") is ", value, ", beyond the limit of 1e30"));
    }
    return value;
  }

  std::int64_t whole(std::size_t column, std::string_view name, double least, double most) const {
    const double value = number(column, name);
    if (value != std::floor(value) || value < least || value > most) {
      fail(concat(name, " (column ", column, ") must be a whole number from ", least, " to ", most,
                  ", not ", value));
    }
    return static_cast<std::int64_t>(value);
  }

  [[noreturn]] void fail(const std::string& message) const {
    if (fields_.source.empty()) fields_.fail(0, concat(table_, "[", number_, "]: ", message));
    fields_.fail(line_, concat("mpc.", table_, ", row ", number_ + 1, ": ", message));
  }

  /// Runs one of the case's own checks, and adds this row's place to its message.
  template <class Check>
  void check(const Check& run) const {
    try {
      run();
    } catch (const std::invalid_argument& error) {
      fail(error.what());
    }
  }

 private:
  const MatpowerFields& fields_;
  std::string_view table_;
  std::size_t number_;
  int line_;
  std::span<const double> values_;
};

class CaseBuilder {
 public:
  explicit CaseBuilder(const MatpowerFields& fields) : fields_(fields) {}

  grid::Case build(CostTable costs) {
    const MatlabMatrix& base = table("baseMVA");
    case_.base_mva = base.numbers.size() == 1 ? base.numbers[0] : 0;
    if (!case_.has_usable_base()) {
      fields_.fail(base.line, "mpc.baseMVA must be one positive number, from 1e-30 to 1e30");
    }
    for (const Row& row : rows("bus", 25)) add_bus(row);
    for (const Row& row : rows("gen", 25)) add_generator(row);
    for (const Row& row : rows("branch", 21)) add_branch(row);
    if (has("dcline")) {
      for (const Row& row : rows("dcline", 23)) add_dc_line(row);
    }
    if (has("gencost") || costs == CostTable::kRequired) add_generator_costs();
    if (has("dclinecost")) add_dc_line_costs();
    try {
      case_.validate();
    } catch (const std::invalid_argument& error) {
      fields_.fail(table("bus").line, error.what());
    }
    return std::move(case_);
  }

 private:
  static constexpr double kLargestId = 9e15;

  bool has(std::string_view name) const {
    const auto found = fields_.tables.find(name);
    return found != fields_.tables.end() && !found->second.rows.empty();
  }

  const MatlabMatrix& table(std::string_view name) const {
    const auto found = fields_.tables.find(name);
    if (found != fields_.tables.end()) return found->second;
    fields_.fail(
        fields_.last_line,
        concat(fields_.last_line > 0 ? "the file ends without" : "the case has no", " mpc.", name,
               name == "gencost" ? ", which an optimal power flow needs" : ""));
  }

  std::vector<Row> rows(std::string_view name, std::size_t most_columns = SIZE_MAX) const {
    const MatlabMatrix& matrix = table(name);
    std::vector<Row> result;
    for (std::size_t k = 0; k < matrix.rows.size(); ++k) {
      const Row& row = result.emplace_back(fields_, name, matrix, k);
      if (row.size() > most_columns) {
        row.fail(concat("it has ", row.size(), " columns, but the table has at most ", most_columns,
                        "; are two rows on one line with no ';' between them?"));
      }
      // A cost row states its own length.
      if (row.size() != result.front().size() && !name.ends_with("cost")) {
        row.fail(concat("it has ", row.size(), " columns but row 1 has ", result.front().size()));
      }
    }
    return result;
  }

  std::size_t bus_at(const Row& row, std::size_t column, std::string_view name) const {
    const std::int64_t id = row.whole(column, name, 0, kLargestId);
    const auto found = bus_rows_.find(id);
    if (found == bus_rows_.end()) row.fail(concat(name, " ", id, " is not in mpc.bus"));
    return found->second;
  }

  void add_bus(const Row& row) {
    const std::int64_t id = row.whole(1, "the bus number", 0, kLargestId);
    if (!bus_rows_.emplace(id, case_.buses.size()).second) row.fail(concat("bus ", id, " repeats"));
    const std::int64_t type = row.whole(2, "the bus type", 1, 4);
    const grid::Bus bus{.id = id,
                        .in_service = type != 4,
                        .is_reference = type == 3,
                        .pd = row.number(3, "Pd"),
                        .qd = row.number(4, "Qd"),
                        .gs = row.number(5, "Gs"),
                        .bs = row.number(6, "Bs"),
                        .vmin = row.limit(13, "Vmin"),
                        .vmax = row.limit(12, "Vmax"),
                        .angle = type == 3 ? row.number(9, "Va") : 0};
    row.check([&] { case_.validate(bus); });
    case_.buses.push_back(bus);
  }

  void add_generator(const Row& row) {
    grid::Generator generator{.bus = bus_at(row, 1, "bus"),
                              .in_service = row.number(8, "status") > 0,
                              .pmin = row.limit(10, "Pmin"),
                              .pmax = row.limit(9, "Pmax"),
                              .qmin = row.limit(5, "Qmin"),
                              .qmax = row.limit(4, "Qmax")};
    if (row.size() > 10 && case_.is_live(generator)) {
      const grid::Capability curve{row.number(11, "Pc1"),    row.number(12, "Pc2"),
                                   row.number(13, "Qc1min"), row.number(14, "Qc1max"),
                                   row.number(15, "Qc2min"), row.number(16, "Qc2max")};
      if (curve.p1 != curve.p2) generator.capability = curve;
    }
    row.check([&] { case_.validate(generator); });
    case_.generators.push_back(std::move(generator));
  }

  /// A second row for each generator is the cost of its reactive power. Rows of unequal length are
  /// checked even out of service, since padding them later would hide a missing term.
  void add_generator_costs() {
    const std::vector<Row> costs = rows("gencost");
    const std::size_t count = case_.generators.size();
    if (costs.size() != count && costs.size() != 2 * count) {
      fields_.fail(table("gencost").line,
                   concat("mpc.gencost has ", costs.size(), " rows for ", count, " generators"));
    }
    const bool is_padded = !table("gencost").is_ragged;
    for (std::size_t k = 0; k < costs.size(); ++k) {
      grid::Generator& generator = case_.generators[k % count];
      if (is_padded && !case_.is_live(generator)) continue;
      (k < count ? generator.cost : generator.reactive_cost) = read_cost(costs[k], is_padded);
    }
  }

  void add_dc_line_costs() {
    const std::vector<Row> costs = rows("dclinecost");
    if (costs.size() != case_.dc_lines.size()) {
      fields_.fail(table("dclinecost").line,
                   concat("mpc.dclinecost has ", costs.size(), " rows for ", case_.dc_lines.size(),
                          " DC lines"));
    }
    const bool is_padded = !table("dclinecost").is_ragged;
    for (std::size_t k = 0; k < costs.size(); ++k) {
      grid::DcLine& line = case_.dc_lines[k];
      if (!is_padded || case_.is_live(line)) line.cost = read_cost(costs[k], is_padded);
    }
  }

  /// Zeros may follow the terms if they give all rows one length. Anything else there is more
  /// likely a slip, such as a decimal comma, that has shifted the terms.
  static grid::Cost read_cost(const Row& row, bool is_padded) {
    const bool is_piecewise = row.whole(1, "the cost model", 1, 2) == 1;
    const auto count = static_cast<std::size_t>(
        row.whole(4, "the number of cost terms", is_piecewise ? 2 : 0, 1e6));
    grid::Cost cost;
    for (std::size_t k = 0; k < count; ++k) {
      if (is_piecewise) {
        cost.points.push_back(
            {row.number(5 + 2 * k, "a cost point"), row.number(6 + 2 * k, "a cost")});
      } else {
        cost.coefficients.push_back(row.number(4 + count - k, "a cost coefficient"));
      }
    }
    for (std::size_t column = 5 + (is_piecewise ? 2 : 1) * count; column <= row.size(); ++column) {
      if (is_padded && row.limit(column, "the padding") == 0) continue;
      row.fail(concat("it states ", count, " cost terms but goes on in column ", column));
    }
    row.check([&] { cost.validate(); });
    return cost;
  }

  void add_branch(const Row& row) {
    constexpr double kNoLimit = std::numeric_limits<double>::infinity();
    const double rating = row.limit(6, "rateA");
    const double tap = row.number(9, "the tap ratio");
    grid::Branch branch{.from = bus_at(row, 1, "the from bus"),
                        .to = bus_at(row, 2, "the to bus"),
                        .in_service = row.number(11, "status") > 0,
                        .r = row.number(3, "r"),
                        .x = row.number(4, "x"),
                        .b = row.number(5, "b"),
                        .rating = rating == 0 ? kNoLimit : rating,
                        .tap = tap == 0 ? 1 : tap,
                        .shift = row.number(10, "the shift")};
    if (row.size() > 11) {
      const double low = row.limit(12, "angmin");
      const double high = row.limit(13, "angmax");
      if ((low != 0 || high != 0) && low > -360) branch.angle_min = low;
      if ((low != 0 || high != 0) && high < 360) branch.angle_max = high;
    }
    row.check([&] { case_.validate(branch); });
    case_.branches.push_back(branch);
  }

  void add_dc_line(const Row& row) {
    grid::DcLine line{.from = bus_at(row, 1, "the from bus"),
                      .to = bus_at(row, 2, "the to bus"),
                      .in_service = row.number(3, "status") > 0,
                      .pmin = row.limit(10, "Pmin"),
                      .pmax = row.limit(11, "Pmax"),
                      .qmin_from = row.limit(12, "QminF"),
                      .qmax_from = row.limit(13, "QmaxF"),
                      .qmin_to = row.limit(14, "QminT"),
                      .qmax_to = row.limit(15, "QmaxT"),
                      .constant_loss = row.number(16, "loss0"),
                      .loss_share = row.number(17, "loss1")};
    row.check([&] { case_.validate(line); });
    case_.dc_lines.push_back(std::move(line));
  }

  const MatpowerFields& fields_;
  grid::Case case_;
  std::unordered_map<std::int64_t, std::size_t> bus_rows_;
};

}  // namespace

std::string MatpowerFields::objection_to(std::string_view field) {
  const auto is_among = [&](const auto& names) { return std::ranges::count(names, field) > 0; };
  if (is_among(kNumeric) || is_among(kLabels) || is_among(kIgnoredFields)) return "";
  return concat("the field mpc.", field, meaning_of(field),
                " is not supported, and leaving it out could change the problem");
}

void MatpowerFields::fail(int line, const std::string& message) const {
  if (source.empty()) throw FormatError(message);
  throw FormatError(concat(source, line > 0 ? concat(", line ", line) : "", ": ", message));
}

void convert_from_version_1(MatpowerFields& fields) {
  const auto keep = [&](const char* name, std::size_t inputs,
                        const std::vector<std::size_t>& widths) {
    const auto found = fields.tables.find(name);
    if (found == fields.tables.end() || found->second.is_ragged) return;
    MatlabMatrix& table = found->second;
    if (table.columns() <= inputs) return;
    if (std::ranges::count(widths, table.columns()) == 0) {
      fields.fail(table.line, concat("mpc.", name, " has ", table.columns(), " columns, but ",
                                     inputs, " in version 1; is this a case of version 2?"));
    }
    for (MatlabMatrix::Row& row : table.rows) row.size = inputs;
  };
  keep("gen", 10, {14});
  keep("branch", 11, {15, 17});
}

grid::Case case_of(const MatpowerFields& fields, CostTable costs) {
  return CaseBuilder(fields).build(costs);
}

}  // namespace oarlock::optimize
