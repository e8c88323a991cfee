#include "oarlock/device/device.h"

#include <algorithm>
#include <array>

#include "oarlock/core/error.h"
#include "oarlock/core/text.h"
#include "oarlock/device/cpu/cpu_backend.h"

namespace oarlock {
namespace {

constexpr std::array<std::string_view, 8> kGpuNames = {"cuda",   "metal", "mps",    "oneapi",
                                                       "opencl", "rocm",  "vulkan", "xpu"};

std::shared_ptr<Backend> find_backend(std::string_view name) {
  static const auto serial = std::make_shared<CpuBackend>(CpuBackend::Mode::kSerial);
  static const auto threaded = std::make_shared<CpuBackend>(CpuBackend::Mode::kThreaded);
  if (name == "serial") return serial;
  if (name == "cpu" || name == "auto") return threaded;

  const std::string_view family = name.substr(0, name.find(':'));
  if (std::find(kGpuNames.begin(), kGpuNames.end(), family) != kGpuNames.end()) {
    throw DeviceError(concat("the device '", name, "' cannot be used: this version of oarlock has ",
                             "no ", family, " back end; available: auto, cpu, serial"));
  }
  throw std::invalid_argument(concat("unknown backend '", name, "'; available: auto, cpu, serial"));
}

}  // namespace

Device::Device(std::string_view name) : backend_(find_backend(name)) {}

const std::string& Device::name() const { return backend_->name(); }

}  // namespace oarlock
