// The system's OpenCL, whose devices pass for Intel cards with their own memory and no double
// precision, and fail on request.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <cstring>
#include <string>

namespace {

std::string doomed;
long calls_until_failure = 0;
int failure = 0;

bool fails(const char* function) { return doomed == function && --calls_until_failure == 0; }

template <class T>
cl_int answer(void* place, T value) {
  std::memcpy(place, &value, sizeof value);
  return CL_SUCCESS;
}

}  // namespace

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

void stand_in_fail(const char* function, long call, int code) {
  doomed = function;
  calls_until_failure = call;
  failure = code;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info which, size_t size, void* value,
                       size_t* needed) {
  if (which == CL_DEVICE_TYPE) return answer<cl_device_type>(value, CL_DEVICE_TYPE_GPU);
  if (which == CL_DEVICE_VENDOR_ID) return answer<cl_uint>(value, 0x8086);
  if (which == CL_DEVICE_HOST_UNIFIED_MEMORY) return answer<cl_bool>(value, CL_FALSE);
  if (which == CL_DEVICE_EXTENSIONS) which = CL_DEVICE_PROFILE;
  return REAL(clGetDeviceInfo)(device, which, size, value, needed);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* result) {
  if (!fails(__func__)) return REAL(clCreateBuffer)(context, flags, size, host, result);
  *result = failure;
  return nullptr;
}

cl_int clWaitForEvents(cl_uint count, const cl_event* events) {
  const cl_int result = REAL(clWaitForEvents)(count, events);
  return fails(__func__) ? failure : result;
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
