#include "oarlock/optimize/formats/matpower.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>
#include <unordered_map>

#include "oarlock/core/error.h"
#include "oarlock/core/text.h"
#include "oarlock/optimize/formats/matlab_scanner.h"
#include "oarlock/optimize/formats/text_file.h"

namespace oarlock::optimize {
namespace {

using Fields = std::map<std::string, MatlabMatrix, std::less<>>;

constexpr std::array<std::string_view, 5> kReadFields = {"baseMVA", "bus", "gen", "branch",
                                                         "gencost"};
/// Labels, and the results that MATPOWER saves in a solved case.
constexpr std::array<std::string_view, 15> kIgnoredFields = {
    "areas",   "branch_name", "bus_name", "comments", "description",
    "et",      "f",           "gen_name", "genfuel",  "genid",
    "gentype", "iterations",  "name",     "source",   "success"};

bool is_among(std::string_view name, std::span<const std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::string_view meaning_of(std::string_view field) {
  const std::string_view head = field.substr(0, field.find('.'));
  if (head == "dcline" || head == "dclinecost") return " (DC lines)";
  if (head == "A" || head == "l" || head == "u") return " (extra constraints)";
  if (head == "N" || head == "H" || head == "Cw" || head == "fparm") return " (extra costs)";
  return "";
}

[[noreturn]] void refuse_statement(const MatlabScanner& scanner, int line) {
  scanner.fail(line, concat("the statement '", scanner.statement(), "' is not supported; a case ",
                            "may only assign numbers and tables to its fields"));
}

/// Reads `function NAME = ...` and returns NAME.
std::string read_header(MatlabScanner& scanner) {
  const bool is_bracketed = scanner.take('[');
  std::string result(scanner.name());
  if (is_bracketed && !scanner.take(']')) {
    scanner.fail(scanner.line(),
                 "this is a case of version 1, which returns its tables one by one; "
                 "save it as version 2");
  }
  scanner.skip_statement("the function's header");
  return result;
}

void read_field(MatlabScanner& scanner, std::string_view target, Fields& fields) {
  const int line = scanner.line();
  const std::string_view field = target.substr(target.find('.') + 1);
  if (is_among(field, kIgnoredFields)) {
    scanner.skip_statement(target);
  } else if (field == "version") {
    if (scanner.word() != "2") scanner.fail(line, concat(target, " must be '2'"));
  } else if (is_among(field, kReadFields)) {
    fields[std::string(field)] = scanner.matrix(target);
  } else if (!(scanner.take('[') && scanner.take(']'))) {  // An empty table changes nothing.
    scanner.fail(line, concat("the field ", target, meaning_of(field),
                              " is not supported, and leaving it out could change the problem"));
  }
}

Fields read_fields(MatlabScanner& scanner) {
  Fields fields;
  std::string prefix = "mpc.";
  bool has_ended = false;
  for (bool is_first = true; scanner.next_statement(); is_first = false) {
    const int line = scanner.line();
    const std::string_view name = scanner.name();
    if (name == "function" && is_first) {
      prefix = read_header(scanner) + ".";
    } else if (name == "end" || name == "endfunction" || name == "return") {
      has_ended = true;
    } else if (!has_ended && name.starts_with(prefix) && scanner.take('=')) {
      read_field(scanner, name, fields);
    } else {
      refuse_statement(scanner, line);
    }
    if (!scanner.at_statement_end()) refuse_statement(scanner, line);
  }
  return fields;
}

/// One row of a table. Columns count from 1, as in MATPOWER's manual.
class Row {
 public:
  Row(const MatlabScanner& scanner, std::string_view table, const MatlabMatrix& matrix,
      std::size_t number)
      : scanner_(scanner),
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
    scanner_.fail(line_, concat("mpc.", table_, ", row ", number_ + 1, ": ", message));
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
  const MatlabScanner& scanner_;
  std::string_view table_;
  std::size_t number_;
  int line_;
  std::span<const double> values_;
};

class CaseBuilder {
 public:
  CaseBuilder(const MatlabScanner& scanner, const Fields& fields)
      : scanner_(scanner), fields_(fields) {}

  grid::Case build() {
    const MatlabMatrix& base = table("baseMVA");
    case_.base_mva = base.numbers.size() == 1 ? base.numbers[0] : 0;
    if (!case_.has_usable_base()) {
      scanner_.fail(base.line, "mpc.baseMVA must be one positive number, from 1e-30 to 1e30");
    }
    for (const Row& row : rows("bus", 25)) add_bus(row);
    const std::vector<Row> generators = rows("gen", 25);
    const std::vector<Row> costs = rows("gencost");
    require_one_cost_each(generators.size(), costs.size());
    const bool is_padded = std::all_of(costs.begin(), costs.end(), [&](const Row& row) {
      return row.size() == costs.front().size();
    });
    for (std::size_t k = 0; k < generators.size(); ++k)
      add_generator(generators[k], costs[k], is_padded);
    for (const Row& row : rows("branch", 21)) add_branch(row);
    try {
      case_.validate();
    } catch (const std::invalid_argument& error) {
      scanner_.fail(table("bus").line, error.what());
    }
    return std::move(case_);
  }

 private:
  static constexpr double kLargestId = 9e15;

  const MatlabMatrix& table(std::string_view name) const {
    const auto found = fields_.find(name);
    if (found != fields_.end()) return found->second;
    scanner_.fail(scanner_.line(),
                  concat("the file ends without mpc.", name,
                         name == "gencost" ? ", which an optimal power flow needs" : ""));
  }

  std::vector<Row> rows(std::string_view name, std::size_t most_columns = SIZE_MAX) const {
    const MatlabMatrix& matrix = table(name);
    std::vector<Row> result;
    for (std::size_t k = 0; k < matrix.rows.size(); ++k) {
      const Row& row = result.emplace_back(scanner_, name, matrix, k);
      if (row.size() > most_columns) {
        row.fail(concat("it has ", row.size(), " columns, but the table has at most ", most_columns,
                        "; are two rows on one line with no ';' between them?"));
      }
      // A cost row states its own length.
      if (row.size() != result.front().size() && name != "gencost") {
        row.fail(concat("it has ", row.size(), " columns but row 1 has ", result.front().size()));
      }
    }
    return result;
  }

  void require_one_cost_each(std::size_t generators, std::size_t costs) const {
    if (costs == generators) return;
    scanner_.fail(
        table("gencost").line,
        concat("mpc.gencost has ", costs, " rows for ", generators, " generators",
               costs == 2 * generators ? "; costs of reactive power are not supported" : ""));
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
                        .vmax = row.limit(12, "Vmax")};
    row.check([&] { case_.validate(bus); });
    case_.buses.push_back(bus);
  }

  void add_generator(const Row& row, const Row& cost, bool is_padded) {
    grid::Generator generator{.bus = bus_at(row, 1, "bus"),
                              .in_service = row.number(8, "status") > 0,
                              .pmin = row.limit(10, "Pmin"),
                              .pmax = row.limit(9, "Pmax"),
                              .qmin = row.limit(5, "Qmin"),
                              .qmax = row.limit(4, "Qmax")};
    row.check([&] { case_.validate(generator); });
    if (case_.is_live(generator)) {
      refuse_capability_curve(row);
      generator.cost = read_cost(cost, is_padded);
      cost.check([&] { generator.cost.validate(); });
    }
    case_.generators.push_back(std::move(generator));
  }

  static void refuse_capability_curve(const Row& row) {
    if (row.size() >= 16 && row.number(11, "Pc1") != row.number(12, "Pc2")) {
      row.fail("capability curves (Pc1 to Qc2max, columns 11 to 16) are not supported");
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

  const MatlabScanner& scanner_;
  const Fields& fields_;
  grid::Case case_;
  std::unordered_map<std::int64_t, std::size_t> bus_rows_;
};

}  // namespace

grid::Case parse_matpower(std::string_view text, const std::string& source) {
  if (text.starts_with("MATLAB ") || text.substr(0, 1024).find('\0') != std::string_view::npos) {
    throw FormatError(concat(source, ": this is a binary file, not a MATPOWER case in .m form"));
  }
  MatlabScanner scanner(text, source);
  const Fields fields = read_fields(scanner);
  return CaseBuilder(scanner, fields).build();
}

grid::Case read_matpower(const std::filesystem::path& path) {
  return parse_matpower(read_text_file(path), path.string());
}

}  // namespace oarlock::optimize
