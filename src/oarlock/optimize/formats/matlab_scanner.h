#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace oarlock::optimize {

/// A matrix of numbers as written. Rows may differ in length.
struct MatlabMatrix {
  struct Row {
    std::size_t begin;
    std::size_t size;
    int line;
  };

  std::vector<double> numbers;
  std::vector<Row> rows;
  int line = 0;
};

/// Reads the literals of a MATLAB script. Every failure is a FormatError with the line.
class MatlabScanner {
 public:
  MatlabScanner(std::string_view text, std::string source)
      : text_(text), source_(std::move(source)) {}

  /// Skips comments and empty statements. Returns false at the end of the text.
  bool next_statement();
  /// Whether only blanks or a comment come before the statement's end.
  bool at_statement_end();
  /// The first line of the statement at hand, for messages.
  std::string statement() const;

  /// A name with its dotted fields, or nothing if none comes next.
  std::string_view name();
  /// Takes this character if it comes next.
  bool take(char wanted);
  /// A string in either kind of quotes, or else a number, as written.
  std::string_view word();
  /// A bracketed matrix, or one number. `what` names it in messages.
  MatlabMatrix matrix(std::string_view what);
  /// Passes over the rest of a statement, whatever it holds.
  void skip_statement(std::string_view what);

  int line() const { return line_; }
  [[noreturn]] void fail(int line, const std::string& message) const;

 private:
  char peek() const { return at_end() ? '\0' : text_[place_]; }
  bool at_end() const { return place_ >= text_.size(); }
  bool at_line_end() const { return peek() == '\n' || peek() == '\r'; }
  std::string_view rest_of_line() const;
  void take_line_end();
  void skip_blanks();
  void skip_comment();
  std::string_view token();
  std::string_view quoted();
  double number(std::string_view what);

  std::string_view text_;
  std::string source_;
  std::size_t place_ = 0;
  std::size_t line_start_ = 0;
  std::size_t statement_start_ = 0;
  int line_ = 1;
};

}  // namespace oarlock::optimize
