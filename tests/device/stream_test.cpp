#include "oarlock/device/stream.h"

#include <vector>

#include "oarlock/core/error.h"
#include "support/errors.h"

namespace oarlock {
namespace {

TEST(Device, ResolvesNames) {
  EXPECT_EQ(Device("serial").name(), "serial");
  EXPECT_EQ(Device(" CPU:0"), Device("cpu"));
  EXPECT_NE(Device("serial"), Device("cpu"));
}

TEST(Device, NeverFallsBackToTheCpu) {
  EXPECT_THAT([] { return Device("cuda:99"); }, throws<DeviceError>("Available here: cpu"));
  EXPECT_THAT([] { return Device("tpu"); }, throws<std::invalid_argument>("unknown backend 'tpu'"));
}

TEST(Stream, MovesDataThroughBuffersAndSlices) {
  for (const char* name : {"serial", "cpu"}) {
    Stream stream{Device(name)};
    Buffer<int> first = stream.upload(std::vector{1, 2, 3, 4});
    const Buffer<int> moved = std::move(first);
    const Buffer<int> second = stream.upload(std::vector{0, 0, 0});
    stream.copy(moved.slice(2, 2), second.slice(1, 2));
    std::vector<int> host(3);
    stream.download(second, host);
    EXPECT_THAT(host, testing::ElementsAre(0, 3, 4));
  }
}

TEST(Stream, RefusesMismatchedSizes) {
  Stream stream{Device("cpu")};
  const Buffer<double> buffer(stream.device(), 3);
  const std::vector<double> two(2);
  EXPECT_THAT([&] { stream.upload(two, buffer); }, throws<std::invalid_argument>("has 2 elements"));
  EXPECT_THAT([&] { return buffer.slice(2, 2); }, throws<std::out_of_range>("past the end"));
  EXPECT_THROW(Buffer<double>(stream.device(), SIZE_MAX / 4), std::bad_alloc);
}

}  // namespace
}  // namespace oarlock
