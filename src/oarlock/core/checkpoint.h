#pragma once

#include <functional>
#include <utility>

namespace oarlock {

/// Lets a caller stop long work. The work calls it often, on the thread that started the work and
/// only where unwinding is safe; the caller's function stops the work by throwing.
class Checkpoint {
 public:
  Checkpoint() = default;
  explicit Checkpoint(std::function<void()> poll) : poll_(std::move(poll)) {}

  void operator()() const {
    if (poll_) poll_();
  }

 private:
  std::function<void()> poll_;
};

}  // namespace oarlock
