#include <cstdlib>

#include "support/support.h"

namespace onward::testing {
namespace {

/// `./dev test cross` names what each emulated CPU should get.
TEST(InstructionSets, ReachFromTheBestToTheBaseline) {
  EXPECT_EQ(cpu::available_isas().back().name, "baseline");
  if (const char* best = std::getenv("ONWARD_TEST_BEST_ISA")) {
    EXPECT_EQ(cpu::available_isas().front().name, best);
  }
}

}  // namespace
}  // namespace onward::testing
