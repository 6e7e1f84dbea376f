#include "base/memory/datum.h"

#include <gtest/gtest.h>

#include "support/support.h"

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

TEST(Rope, ChangesAnywhereAsAVectorDoes) {
  Random random;
  for (int trial = 0; trial < 50; ++trial) {
    Ints expected = iota(0, random.between(1, 100));
    std::vector<Datum> items;
    for (const int64_t number : expected) items.emplace_back(Tensor::scalar(number));
    Rope rope(std::move(items));
    for (int64_t change = 0; change < 100; ++change) {
      const bool erases = !expected.empty() && random.flip();
      const int64_t at = random.between(0, std::ssize(expected) - (erases ? 1 : 0));
      rope = erases ? rope.without(at) : rope.with(at, Tensor::scalar(-change));
      erases ? expected.erase(expected.begin() + at)
             : expected.insert(expected.begin() + at, -change);
      Ints read;
      for (const Datum& item : rope) {
        ASSERT_EQ(&item, &rope[read.size()]);
        read.push_back(item.tensor().to_int());
      }
      ASSERT_EQ(read, expected);
    }
  }
}

}  // namespace
}  // namespace onward::testing
