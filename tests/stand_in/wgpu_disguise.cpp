// wgpu-native, whose Vulkan devices pass for AMD cards and serve as Metal's too. They report a lack
// of memory or their loss on request.
#include <dlfcn.h>
#include <wgpu.h>

#include <string>

namespace {

std::string doomed;
long calls_until_failure = 0;
WGPUDeviceDescriptor opened;

bool fails(const char* function) { return doomed == function && --calls_until_failure == 0; }

constexpr WGPUStringView kMessage = {"planned failure", WGPU_STRLEN};

}  // namespace

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

void stand_in_fail(const char* function, long call, int /*code*/) {
  doomed = function;
  calls_until_failure = call;
}

WGPUInstance wgpuCreateInstance(const WGPUInstanceDescriptor* given) {
  WGPUInstanceExtras extras = *reinterpret_cast<const WGPUInstanceExtras*>(given->nextInChain);
  extras.backends = WGPUInstanceBackend_Vulkan;
  WGPUInstanceDescriptor changed = *given;
  changed.nextInChain = &extras.chain;
  return REAL(wgpuCreateInstance)(&changed);
}

WGPUStatus wgpuAdapterGetInfo(WGPUAdapter adapter, WGPUAdapterInfo* info) {
  const WGPUStatus status = REAL(wgpuAdapterGetInfo)(adapter, info);
  info->vendorID = 0x1002;
  info->adapterType = WGPUAdapterType_DiscreteGPU;
  return status;
}

WGPUFuture wgpuAdapterRequestDevice(WGPUAdapter adapter, const WGPUDeviceDescriptor* wanted,
                                    WGPURequestDeviceCallbackInfo callback) {
  opened = *wanted;
  return REAL(wgpuAdapterRequestDevice)(adapter, wanted, callback);
}

WGPUBuffer wgpuDeviceCreateBuffer(WGPUDevice device, const WGPUBufferDescriptor* wanted) {
  const WGPUUncapturedErrorCallbackInfo& told = opened.uncapturedErrorCallbackInfo;
  if (fails(__func__)) {
    told.callback(&device, WGPUErrorType_OutOfMemory, kMessage, told.userdata1, told.userdata2);
  }
  return REAL(wgpuDeviceCreateBuffer)(device, wanted);
}

/// Destroys the device in earnest, so that what follows meets wgpu's own handling of a loss.
WGPUBool wgpuDevicePoll(WGPUDevice device, WGPUBool wait, const WGPUSubmissionIndex* index) {
  if (fails(__func__)) wgpuDeviceDestroy(device);
  return REAL(wgpuDevicePoll)(device, wait, index);
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
