#include "oarlock/core/number_text.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>

#include "oarlock/core/text.h"

#if defined(__cpp_lib_to_chars) && !defined(_WIN32)
namespace oarlock {
namespace {

void expect_reading_of_from_chars(const std::string& text) {
  const char* const last = text.data() + text.size();
  double expected = 7;
  double found = 7;
  const std::from_chars_result truth = std::from_chars(text.data(), last, expected);
  const std::from_chars_result result = read_through_strtod(text.data(), last, found);
  EXPECT_EQ(result.ec, truth.ec) << text;
  EXPECT_EQ(result.ptr - text.data(), truth.ptr - text.data()) << text;
  EXPECT_EQ(formatted("%a", std::isnan(found) ? -1 : found),
            formatted("%a", std::isnan(expected) ? -1 : expected))
      << text;
}

TEST(NumberText, TheSubstituteReadsOddTextAsFromCharsDoes) {
  for (const char* text : {"", " 1", "+1", "-0", ".5", "5.", ".", "1e", "1e+3\n2", "1,5", "0x10",
                           "1e999", "1e-999", "5e-324", "-Inf", "infinity", "NaN", "1-2", "--1"}) {
    expect_reading_of_from_chars(text);
  }
}

TEST(NumberText, TheSubstituteReadsAnyDoubleAsFromCharsDoes) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const auto number = std::bit_cast<double>(std::uint64_t{random()});
    expect_reading_of_from_chars(formatted("%.*g", 1 + trial % 20, number));
  }
}

}  // namespace
}  // namespace oarlock
#endif
