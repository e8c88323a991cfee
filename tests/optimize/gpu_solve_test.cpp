#include <gmock/gmock.h>

#include "optimize/test_models.h"
#include "support/devices.h"

namespace oarlock::optimize {
namespace {

class GpuSolve : public WithDoubles {};
INSTANTIATE_TEST_SUITE_P(Devices, GpuSolve, testing::ValuesIn(test_gpus()), test_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(GpuSolve);

TEST_P(GpuSolve, ReachesThePublishedOptimumOfLuksanVlcek) {
  const Solution found = Model(luksan_vlcek(3000, device)).solve({.print_level = 0});
  const Solution on_cpu = Model(luksan_vlcek(3000)).solve({.print_level = 0});
  EXPECT_EQ(found.status, Status::kOptimal);
  EXPECT_EQ(found.device, device.name());
  EXPECT_NEAR(found.objective, 6.2324586324, 1e-9);
  EXPECT_EQ(found.iterations, on_cpu.iterations);
  EXPECT_THAT(found.x, testing::Pointwise(testing::DoubleNear(1e-9), on_cpu.x));
}

TEST_P(GpuSolve, MovesOnlyScalarsInAnIteration) {
  const Model model(luksan_vlcek(3000, device));
  const auto counted_after = [&](int iterations) {
    device.reset_statistics();
    EXPECT_EQ(model.solve({.max_iter = iterations, .print_level = 0}).iterations, iterations);
    return device.statistics();
  };
  const DeviceStatistics early = counted_after(1);
  const DeviceStatistics late = counted_after(5);
  EXPECT_LT((late.transferred_bytes - early.transferred_bytes) / 4, 1024);
  EXPECT_LE((late.waits - early.waits) / 4, 12);
  EXPECT_THAT((late.launches - early.launches) / 4,
              testing::AllOf(testing::Gt(10), testing::Lt(100)));
}

}  // namespace
}  // namespace oarlock::optimize
