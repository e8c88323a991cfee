#include "oarlock/core/system.h"

#include <atomic>
#include <fstream>
#include <string>

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <pthread.h>
#include <unistd.h>
#endif

namespace oarlock {

#ifdef _WIN32

namespace {

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

std::size_t physical_memory() { return memory_status().ullTotalPhys; }
std::size_t available_physical_memory() { return memory_status().ullAvailPhys; }
long process_id() { return static_cast<long>(GetCurrentProcessId()); }

#else

std::size_t physical_memory() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

std::size_t available_physical_memory() {
  std::ifstream file("/proc/meminfo");
  for (std::string word; file >> word;) {
    std::size_t kilobytes = 0;
    if (word == "MemAvailable:" && file >> kilobytes) return kilobytes * 1024;
  }
  return physical_memory();
}

long process_id() {
  // Kept, since it is asked for at every launch.
  static std::atomic<long> id = [] {
    pthread_atfork(nullptr, nullptr, [] { id = getpid(); });
    return getpid();
  }();
  return id;
}

#endif

}  // namespace oarlock
