#include <gtest/gtest.h>

#include <random>

#include "oarlock/optimize/formats/nl/builder.h"
#include "oarlock/optimize/formats/nl/parser.h"

namespace oarlock::optimize {
namespace {

using namespace std::string_literals;

std::string nl_header(char form) {
  return form + "3 1 1 0\n2 1 1 0 1\n1 1\n0 0\n2 2 2\n0 0 1 1\n0 0 0 0 0\n1 0\n0 0\n1 0 0 0 0\n"s;
}

/// Minimizes (a + b)² + (if a > 0 then √a else 0) with b + 2a = 0, from a = 4.
std::string text_nl() {
  return nl_header('g') +
         "S4 1 ipopt_zL_in\n0 1\nV2 1 0\n0 1\nv1\nC0\nv1\n"
         "O0 0\no54\n2\no5\nv2\nn2\no35\no29\nv0\nn0\no39\nv0\nn0\n"
         "d1\n0 1\nx1\n0 4\nr\n4 0\nb\n0 1 9\n3\nk1\n1\nJ0 1\n0 2\n";
}

/// Minimizes (a + b)² with b + 2a = 2.
std::string binary_nl() {
  const std::string zero = "\0\0\0\0"s;
  const std::string one = "\1\0\0\0"s;
  const std::string two = "\2\0\0\0"s;
  const std::string two_real = "\0\0\0\0\0\0\0\x40"s;
  return nl_header('b') + "V" + two + zero + zero + "o\x36\0\0\0"s + two + "v" + zero + "v" + one +
         "C" + zero + "v" + one + "O" + zero + zero + "o\5\0\0\0v"s + two + "s\2\0"s + "r4" +
         two_real + "b33J" + zero + one + zero + two_real;
}

Solution solve_nl(const std::string& bytes, int iterations = 100) {
  const NlModel read = nl::build(nl::parse(bytes, "test.nl"), Device("serial"));
  return read.model.solve({.max_iter = iterations, .print_level = 0});
}

TEST(Nl, TextAndBinaryAreSolved) {
  EXPECT_NEAR(solve_nl(text_nl()).objective, 2, 1e-6);
  EXPECT_NEAR(solve_nl(binary_nl()).x[0], 2, 1e-6);
}

TEST(Nl, DamageGivesAModelOrAMessage) {
  std::mt19937 random(1);
  const std::string letters = "0123456789 \n-.eonvslCOVJGSbrxdk\0\1\2\x7f\xff"s;
  int solved = 0;
  int refused = 0;
  for (int trial = 0; trial < 40'000; ++trial) {
    std::string bytes = trial % 2 == 0 ? text_nl() : binary_nl();
    for (int edits = 1 + trial % 3; edits > 0; --edits) {
      const std::size_t place = random() % bytes.size();
      const std::string piece = random() % 4 == 0
                                    ? bytes.substr(random() % bytes.size(), random() % 12)
                                    : std::string(1, letters[random() % letters.size()]);
      bytes.replace(place, random() % 2, piece);
    }
    try {
      solve_nl(bytes, 2);
      ++solved;
    } catch (const std::invalid_argument&) {
      ++refused;
    }
  }
  EXPECT_GT(solved, 1000);
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace oarlock::optimize
