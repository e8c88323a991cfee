// The types of wgpu-native 29 that are used. Each has the header's name without `WGPU`, and its
// fields have the header's names in snake case. A comment beside a constant gives its name.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace oarlock::webgpu {

using Handle = void*;
using Uint = std::uint32_t;
using Flags = std::uint64_t;
using Bytes = std::uint64_t;

inline constexpr Uint kMajorVersion = 29;

inline constexpr Uint kSuccess = 1;               // WGPUStatus_Success WGPUMapAsyncStatus_Success
inline constexpr Uint kOutOfMemory = 3;           // WGPUErrorType_OutOfMemory
inline constexpr Uint kSpontaneous = 3;           // WGPUCallbackMode_AllowSpontaneous
inline constexpr Uint kSpirvSource = 1;           // WGPUSType_ShaderSourceSPIRV
inline constexpr Uint kInstanceExtras = 0x30004;  // WGPUSType_InstanceExtras
inline constexpr Flags kVulkan = 1;               // WGPUInstanceBackend_Vulkan
inline constexpr Flags kMetal = 4;                // WGPUInstanceBackend_Metal
inline constexpr Uint kDiscrete = 1;              // WGPUAdapterType_DiscreteGPU
inline constexpr Uint kSoftware = 3;              // WGPUAdapterType_CPU
inline constexpr Flags kMapRead = 1;              // WGPUBufferUsage_MapRead WGPUMapMode_Read
inline constexpr Flags kCopySource = 4;           // WGPUBufferUsage_CopySrc
inline constexpr Flags kCopyTarget = 8;           // WGPUBufferUsage_CopyDst
inline constexpr Flags kUniform = 0x40;           // WGPUBufferUsage_Uniform
inline constexpr Flags kStorage = 0x80;           // WGPUBufferUsage_Storage
inline constexpr Flags kCompute = 4;              // WGPUShaderStage_Compute
inline constexpr Uint kUniformBinding = 2;        // WGPUBufferBindingType_Uniform
inline constexpr Uint kStorageBinding = 3;        // WGPUBufferBindingType_Storage

struct StringView {
  const char* data = nullptr;
  std::size_t length = 0;
};

struct ChainedStruct {
  const void* next = nullptr;
  Uint s_type = 0;
};

struct InstanceExtras {
  ChainedStruct chain = {nullptr, kInstanceExtras};
  Flags backends = 0;
  std::array<std::uint64_t, 11> unused = {};
};

struct InstanceDescriptor {
  const ChainedStruct* next_in_chain = nullptr;
  std::array<std::uint64_t, 3> unused = {};
};

struct AdapterInfo {
  void* next_in_chain = nullptr;
  StringView vendor;
  StringView architecture;
  StringView device;
  StringView description;
  Uint backend_type = 0;
  Uint adapter_type = 0;
  Uint vendor_id = 0;
  Uint device_id = 0;
  std::array<Uint, 2> unused = {};
};

struct Limits {
  void* next_in_chain = nullptr;
  std::array<Uint, 11> unused_graphics = {};
  Uint max_storage_buffers_per_shader_stage = 0;
  std::array<Uint, 2> unused_counts = {};
  Bytes max_uniform_buffer_binding_size = 0;
  Bytes max_storage_buffer_binding_size = 0;
  Uint min_uniform_buffer_offset_alignment = 0;
  Uint min_storage_buffer_offset_alignment = 0;
  Uint max_vertex_buffers = 0;
  Bytes max_buffer_size = 0;
  std::array<Uint, 5> unused_vertices = {};
  Uint max_compute_workgroup_storage_size = 0;
  Uint max_compute_invocations_per_workgroup = 0;
  std::array<Uint, 3> unused_sizes = {};
  Uint max_compute_workgroups_per_dimension = 0;
  Uint max_immediate_size = 0;
};

using TroubleCallback = void (*)(const Handle* device, Uint kind, StringView message, void*, void*);

struct DeviceLostCallbackInfo {
  void* next_in_chain = nullptr;
  Uint mode = kSpontaneous;
  TroubleCallback callback = nullptr;
  void* userdata1 = nullptr;
  void* userdata2 = nullptr;
};

struct UncapturedErrorCallbackInfo {
  void* next_in_chain = nullptr;
  TroubleCallback callback = nullptr;
  void* userdata1 = nullptr;
  void* userdata2 = nullptr;
};

struct DeviceDescriptor {
  void* next_in_chain = nullptr;
  StringView label = {};
  std::size_t required_feature_count = 0;
  const Uint* required_features = nullptr;
  const Limits* required_limits = nullptr;
  std::array<std::uint64_t, 3> unused_queue = {};
  DeviceLostCallbackInfo device_lost_callback_info;
  UncapturedErrorCallbackInfo uncaptured_error_callback_info;
};

struct RequestDeviceCallbackInfo {
  void* next_in_chain = nullptr;
  Uint mode = kSpontaneous;
  void (*callback)(Uint status, Handle device, StringView message, void*, void*) = nullptr;
  void* userdata1 = nullptr;
  void* userdata2 = nullptr;
};

struct BufferMapCallbackInfo {
  void* next_in_chain = nullptr;
  Uint mode = kSpontaneous;
  void (*callback)(Uint status, StringView message, void*, void*) = nullptr;
  void* userdata1 = nullptr;
  void* userdata2 = nullptr;
};

struct BufferDescriptor {
  void* next_in_chain = nullptr;
  StringView label = {};
  Flags usage = 0;
  Bytes size = 0;
  Uint mapped_at_creation = 0;
};

struct ShaderSourceSPIRV {
  ChainedStruct chain = {nullptr, kSpirvSource};
  Uint code_size = 0;
  const Uint* code = nullptr;
};

struct ShaderModuleDescriptor {
  const ChainedStruct* next_in_chain = nullptr;
  StringView label = {};
};

struct BufferBindingLayout {
  void* next_in_chain = nullptr;
  Uint type = 0;
  Uint has_dynamic_offset = 0;
  Bytes min_binding_size = 0;
};

struct BindGroupLayoutEntry {
  void* next_in_chain = nullptr;
  Uint binding = 0;
  Flags visibility = kCompute;
  Uint binding_array_size = 0;
  BufferBindingLayout buffer;
  std::array<std::uint64_t, 8> unused_textures = {};
};

struct BindGroupLayoutDescriptor {
  void* next_in_chain = nullptr;
  StringView label = {};
  std::size_t entry_count = 0;
  const BindGroupLayoutEntry* entries = nullptr;
};

struct PipelineLayoutDescriptor {
  void* next_in_chain = nullptr;
  StringView label = {};
  std::size_t bind_group_layout_count = 1;
  const Handle* bind_group_layouts = nullptr;
  Uint immediate_size = 0;
};

struct ComputeState {
  void* next_in_chain = nullptr;
  Handle module = nullptr;
  StringView entry_point = {"main", 4};
  std::size_t constant_count = 0;
  const void* constants = nullptr;
};

struct ComputePipelineDescriptor {
  void* next_in_chain = nullptr;
  StringView label = {};
  Handle layout = nullptr;
  ComputeState compute;
};

struct BindGroupEntry {
  void* next_in_chain = nullptr;
  Uint binding = 0;
  Handle buffer = nullptr;
  Bytes offset = 0;
  Bytes size = 0;
  Handle sampler = nullptr;
  Handle texture_view = nullptr;
};

struct BindGroupDescriptor {
  void* next_in_chain = nullptr;
  StringView label = {};
  Handle layout = nullptr;
  std::size_t entry_count = 0;
  const BindGroupEntry* entries = nullptr;
};

}  // namespace oarlock::webgpu
