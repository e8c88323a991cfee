// The part of Vulkan that tells a GPU's memory, which WebGPU keeps to itself. Each type has the
// header's name without `Vk`.
#pragma once

#include <array>
#include <cstdint>

#include "oarlock/device/loading/shared_library.h"

namespace oarlock::vulkan {

using Handle = void*;
using Uint = std::uint32_t;

inline constexpr Uint kInstanceInfo = 1;  // VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO
inline constexpr Uint kDeviceLocal = 1;   // VK_MEMORY_HEAP_DEVICE_LOCAL_BIT

struct InstanceCreateInfo {
  Uint s_type = kInstanceInfo;
  std::array<std::uint64_t, 7> unused = {};
};

struct PhysicalDeviceProperties {
  std::array<Uint, 2> unused_versions;
  Uint vendor_id;
  Uint device_id;
  std::array<std::uint64_t, 101> unused;
};

struct MemoryHeap {
  std::uint64_t size;
  Uint flags;
};

struct PhysicalDeviceMemoryProperties {
  std::array<Uint, 65> unused_types;
  Uint memory_heap_count;
  std::array<MemoryHeap, 16> memory_heaps;
};

struct Api {
  SharedLibrary library;

  Symbol find(const char* name) const { return library.find(name); }

  Function<int(const InstanceCreateInfo*, const void*, Handle*)> create_instance =
      find("vkCreateInstance");
  Function<void(Handle, const void*)> destroy_instance = find("vkDestroyInstance");
  Function<int(Handle, Uint*, Handle*)> devices = find("vkEnumeratePhysicalDevices");
  Function<void(Handle, PhysicalDeviceProperties*)> properties =
      find("vkGetPhysicalDeviceProperties");
  Function<void(Handle, PhysicalDeviceMemoryProperties*)> memory =
      find("vkGetPhysicalDeviceMemoryProperties");
};

}  // namespace oarlock::vulkan
