#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "oarlock/device/stream.h"

namespace oarlock {

class Module;

/// A view or a number, for a kernel's parameter.
struct KernelArgument {
  struct Memory {
    DeviceAddress address;
    std::size_t bytes;
    bool is_const;
  };

  template <class T>
  KernelArgument(const BufferView<T>& view)
      : value(Memory{view.address(), view.size() * sizeof(T), std::is_const_v<T>}) {}
  KernelArgument(std::integral auto number) : value(static_cast<std::int64_t>(number)) {}
  KernelArgument(std::floating_point auto number) : value(static_cast<double>(number)) {}

  std::variant<Memory, std::int64_t, double> value;
};

class Kernel {
 public:
  std::size_t group_size() const;

  /// Queues `groups` work-groups. Throws std::logic_error if the arguments do not fit the
  /// parameters, and DeviceError if they are beyond the device's limits.
  void launch(Stream& stream, std::size_t groups,
              std::initializer_list<KernelArgument> arguments) const;

  /// Queues as many groups as hold `items` work-items. The kernel must ignore the rest.
  void launch_over(Stream& stream, std::size_t items,
                   std::initializer_list<KernelArgument> arguments) const {
    launch(stream, (items + group_size() - 1) / group_size(), arguments);
  }

 private:
  friend class Program;
  Kernel(std::shared_ptr<Module> module, std::size_t index)
      : module_(std::move(module)), index_(index) {}

  std::shared_ptr<Module> module_;
  std::size_t index_;
};

/// Source in the kernel dialect, compiled for a GPU. The same source is compiled once in a process,
/// and kept on disk.
class Program {
 public:
  Program(const Device& device, const std::string& source);

  Kernel operator[](std::string_view name) const;

 private:
  std::shared_ptr<Module> module_;
};

/// A line of source that defines a constant.
std::string define(std::string_view name, long long value);

}  // namespace oarlock
