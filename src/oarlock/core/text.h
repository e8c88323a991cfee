#pragma once

#include <cstdio>
#include <locale>
#include <sstream>
#include <string>

namespace oarlock {

/// Joins the parts of a message, with numbers in the same form under every locale.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(12);
  (text << ... << parts);
  return text.str();
}

/// `printf` into a string, for tables of numbers.
template <class... Values>
std::string formatted(const char* format, Values... values) {
  std::string text(std::snprintf(nullptr, 0, format, values...), ' ');
  std::snprintf(text.data(), text.size() + 1, format, values...);
  return text;
}

}  // namespace oarlock
