#include "oarlock/core/host_memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "oarlock/core/array.h"

namespace oarlock {
namespace {

TEST(HostMemory, BlocksAreAlignedAndNeverOverlap) {
  std::mt19937 random(1);
  std::vector<Array<int>> blocks(40);
  for (int round = 0; round < 600; ++round) {
    const auto which = static_cast<int>(random() % blocks.size());
    Array<int>& block = blocks[which];
    ASSERT_EQ(std::count(block.begin(), block.end(), which), std::ssize(block));
    block = Array<int>(1 + random() % (std::size_t{1} << (random() % 20)), which);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(block.data()) % kHostAlignment, 0U);
  }
}

TEST(HostMemory, ServesABlockLargerThanARegion) {
  Array<char> block(std::size_t{300} << 20);
  block.front() = 1;
  block.back() = 2;
  EXPECT_EQ(block.front() + block.back(), 3);
}

}  // namespace
}  // namespace oarlock
