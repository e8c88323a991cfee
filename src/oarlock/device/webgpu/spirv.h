// GLSL to SPIR-V, by glslang. wgpu reads GLSL too, but cannot compile a barrier from it.
#pragma once

#include <string>

namespace oarlock::webgpu {

std::string spirv_compiler_name();

/// Throws DeviceError, with the compiler's log.
std::string compile_to_spirv(const std::string& compute_shader);

}  // namespace oarlock::webgpu
