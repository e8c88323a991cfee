#include "oarlock/core/number_text.h"

#include <cerrno>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <string>
#include <string_view>

#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace oarlock {

std::from_chars_result read_number(const char* first, const char* last, double& number) {
#if defined(__cpp_lib_to_chars) || defined(_WIN32)
  return std::from_chars(first, last, number);
#else
  return read_through_strtod(first, last, number);
#endif
}

#ifndef _WIN32
std::from_chars_result read_through_strtod(const char* first, const char* last, double& number) {
  // strtod would also take blanks, a plus sign and hexadecimal digits.
  constexpr std::string_view kCharacters = "0123456789+-.eEaAfFiInNtTyY";
  const std::string_view text(first, last);
  const std::string token(text.substr(0, text.find_first_not_of(kCharacters)));
  if (token.starts_with('+')) return {first, std::errc::invalid_argument};

  static auto* const plain_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  char* end = nullptr;
  errno = 0;
  const double value = strtod_l(token.c_str(), &end, plain_locale);
  if (end == token.c_str()) return {first, std::errc::invalid_argument};
  const char* const stop = first + (end - token.c_str());
  // A subnormal number sets ERANGE too, and is in range.
  if (errno == ERANGE && (value == 0 || std::isinf(value))) {
    return {stop, std::errc::result_out_of_range};
  }
  number = value;
  return {stop, std::errc()};
}
#endif

}  // namespace oarlock
