#pragma once

#include <gmock/gmock.h>

#include <string>

namespace oarlock {

/// Matches a callable that throws `Error` with this text in its message.
template <class Error>
auto throws(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

}  // namespace oarlock
