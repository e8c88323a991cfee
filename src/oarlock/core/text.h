#pragma once

#include <cstdio>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>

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

template <class Items>
std::string joined(const Items& items, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += concat(before, item);
    before = separator;
  }
  return text;
}

std::string_view trimmed(std::string_view text);

/// Changes ASCII letters only, under every locale.
std::string lower_case(std::string_view text);

/// A size for people to read, such as "1.5 GiB".
std::string describe_bytes(std::size_t bytes);

/// The value of an environment variable, or an empty string.
std::string environment(const char* variable);

}  // namespace oarlock
