#include "oarlock/device/loading/installed_hardware.h"

#include <filesystem>
#include <fstream>

#include "oarlock/device/loading/library_search.h"

namespace oarlock {

namespace fs = std::filesystem;

std::vector<Vendor> installed_gpu_vendors() {
  std::vector<Vendor> vendors;
  for (const fs::path file : matching_files("/sys/class/drm/renderD*/device/vendor")) {
    // A container sees the host's /sys, but only its own /dev.
    std::error_code ignored;
    if (!fs::exists("/dev/dri" / file.parent_path().parent_path().filename(), ignored)) continue;
    std::uint32_t number = 0;
    if (std::ifstream(file) >> std::hex >> number) vendors.push_back(Vendor{number});
  }
  return vendors;
}

bool has_amd_compute_driver() {
  std::error_code ignored;
  return fs::exists("/dev/kfd", ignored);
}

}  // namespace oarlock
