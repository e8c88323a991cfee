// Reading numbers from text. Apple's standard library lacks std::from_chars for doubles.
#pragma once

#include <charconv>

namespace oarlock {

/// Both act as std::from_chars does.
std::from_chars_result read_number(const char* first, const char* last, double& number);

template <class Integer>
std::from_chars_result read_number(const char* first, const char* last, Integer& number) {
  return std::from_chars(first, last, number);
}

#ifndef _WIN32
/// What serves where that function is missing. It is built elsewhere too, so that it is tested.
std::from_chars_result read_through_strtod(const char* first, const char* last, double& number);
#endif

}  // namespace oarlock
