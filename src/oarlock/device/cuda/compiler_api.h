// The part of NVRTC that is used, and hipRTC's names for the same.
#pragma once

#include <cstddef>

#include "oarlock/device/loading/shared_library.h"

namespace oarlock::cuda {

struct CompilerApi {
  SharedLibrary library;
  bool is_hip = false;

  /// Null where the stack has no such name.
  Symbol find(const char* cuda_name, const char* hip_name) const {
    const char* name = is_hip ? hip_name : cuda_name;
    return name == nullptr ? Symbol{} : library.find(name);
  }

  Function<int(int*, int*)> version = find("nvrtcVersion", "hiprtcVersion");
  Function<const char*(int)> error_text = find("nvrtcGetErrorString", "hiprtcGetErrorString");
  Function<int(int*)> target_count = find("nvrtcGetNumSupportedArchs", nullptr);
  Function<int(int*)> targets = find("nvrtcGetSupportedArchs", nullptr);
  Function<int(void**, const char*, const char*, int, const char**, const char**)> create =
      find("nvrtcCreateProgram", "hiprtcCreateProgram");
  Function<int(void**)> destroy = find("nvrtcDestroyProgram", "hiprtcDestroyProgram");
  Function<int(void*, int, const char**)> compile =
      find("nvrtcCompileProgram", "hiprtcCompileProgram");
  Function<int(void*, std::size_t*)> log_size =
      find("nvrtcGetProgramLogSize", "hiprtcGetProgramLogSize");
  Function<int(void*, char*)> log = find("nvrtcGetProgramLog", "hiprtcGetProgramLog");
  Function<int(void*, std::size_t*)> binary_size = find("nvrtcGetCUBINSize", "hiprtcGetCodeSize");
  Function<int(void*, char*)> binary = find("nvrtcGetCUBIN", "hiprtcGetCode");
  Function<int(void*, std::size_t*)> ptx_size = find("nvrtcGetPTXSize", nullptr);
  Function<int(void*, char*)> ptx = find("nvrtcGetPTX", nullptr);
};

}  // namespace oarlock::cuda
