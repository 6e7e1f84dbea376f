#include "base/memory/datum.h"

#include <gtest/gtest.h>

namespace onward::testing {
namespace {

constexpr int64_t kLength = 20'000;

TEST(Rope, GrowsAtBothEndsWithoutCopyingItsItems) {
  Rope rope(std::vector<Datum>{Tensor::scalar<int64_t>(0)});
  const Rope first = rope;
  for (int64_t i = 1; i <= kLength / 2; ++i)
    rope = rope.with(0, Tensor::scalar(-i)).with(rope.size() + 1, Tensor::scalar(i));
  EXPECT_EQ(first.size(), 1);
  EXPECT_EQ(&rope[kLength / 2], &first[0]);
  int64_t expected = -kLength / 2;
  for (const Datum& item : rope) ASSERT_EQ(item.tensor().to_int(), expected++);
  EXPECT_EQ(expected, kLength / 2 + 1);

  while (rope.size() > 1) rope = rope.without(0).without(rope.size() - 2);
  EXPECT_EQ(&rope[0], &first[0]);
  EXPECT_TRUE(rope.without(0).empty());
}

}  // namespace
}  // namespace onward::testing
