// Turns a case's equipment into the columns of index sets.
#pragma once

#include <cstdint>
#include <functional>
#include <numbers>
#include <type_traits>
#include <vector>

namespace oarlock::optimize::grid {

/// Places in one of a case's lists.
using Places = std::vector<std::int64_t>;

inline double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

/// The places of the items for which `keep` holds.
template <class Item, class Keep>
Places select(const std::vector<Item>& items, const Keep& keep) {
  Places kept;
  for (std::size_t k = 0; k < items.size(); ++k) {
    if (std::invoke(keep, items[k])) kept.push_back(static_cast<std::int64_t>(k));
  }
  return kept;
}

/// What `read`, a function or a member, gives for each item. Integers become indices.
template <class Item, class Read>
auto column(const std::vector<Item>& items, const Read& read) {
  using Value = std::remove_cvref_t<std::invoke_result_t<Read, const Item&>>;
  std::vector<std::conditional_t<std::is_integral_v<Value>, std::int64_t, Value>> values;
  values.reserve(items.size());
  for (const Item& item : items) values.push_back(std::invoke(read, item));
  return values;
}

/// The same for the items at some places.
template <class Item, class Read>
auto column(const std::vector<Item>& items, const Places& places, const Read& read) {
  return column(places, [&](std::int64_t k) { return std::invoke(read, items[k]); });
}

}  // namespace oarlock::optimize::grid
