// The names that users give to devices.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace oarlock {

enum class Family { kAuto, kCpu, kSerial, kCuda, kRocm, kMetal, kOneApi, kOpenCl, kVulkan };

struct DeviceName {
  Family family = Family::kCpu;
  int index = 0;
  /// As it was given, for messages.
  std::string text = {};
};

std::optional<DeviceName> try_parse_device_name(std::string_view text);

/// Every spelling, for messages.
std::string known_device_names();

/// The first part of `Device::name()`.
std::string_view family_name(Family family);

/// The value of `Device::type()`.
std::string_view type_name(Family family);

}  // namespace oarlock
