// Sharing loops among threads, and threads among runs.

#include <atomic>
#include <thread>

#include "base/system/task_trace.h"
#include "base/system/workers.h"
#include "support/support.h"

namespace onward::testing {
namespace {

TEST(Team, RunsEachTaskOnce) {
  for (const int size : {1, 2, 5}) {
    Team team(size);
    for (const int64_t count : {0, 1, 3, 1000}) {
      std::vector<std::atomic<int>> calls(count);
      team.for_each(count,
                    [&](int64_t task, int member) { calls[task] += member < size ? 1 : 100; });
      EXPECT_TRUE(std::ranges::all_of(calls, [](const auto& n) { return n == 1; }));
    }
  }
}

TEST(Team, SharesWorkAmongThreads) {
  Team team(2);
  std::atomic<int> arrived = 0;
  // Neither task can end unless another thread takes the other.
  team.for_each(2, [&](int64_t, int) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 2);
}

TEST(Team, PassesOnAnExceptionAndStaysUsable) {
  Team team(3);
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, "task 70", [&] {
    team.for_each(100, [](int64_t task, int) { require(task != 70, "task {}", task); });
  }));
  std::atomic<int64_t> total = 0;
  team.for_ranges(1000, 1e4, [&](int64_t begin, int64_t end) { total += end - begin; });
  EXPECT_EQ(total, 1000);
}

TEST(Team, ManyTeamsShareThePool) {
  std::atomic<int64_t> total = 0;
  {
    std::vector<std::jthread> callers(4);
    for (auto& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 100; ++i)
          Team(3).for_each(10, [&](int64_t task, int) { total += task; });
      });
    }
  }
  EXPECT_EQ(total, 4 * 100 * 45);
}

TEST(Team, WakesAsManyThreadsAsTheWorkRepays) {
  EXPECT_EQ(Team::threads_for(1000, 64), 1);
  EXPECT_EQ(Team::threads_for(HUGE_VAL, 64), 64);
  for (const int threads : {2, 5, 16}) {
    EXPECT_EQ(Team::threads_for(1.01 * Team::cycles_for(threads), 64), threads);
    EXPECT_EQ(Team::threads_for(0.99 * Team::cycles_for(threads), 64), threads - 1);
  }
}

TEST(Team, TeamsGetEqualSharesUpToTheirSizes) {
  EXPECT_EQ(fair_shares(std::array{16, 16}, 16), (std::vector{8, 8}));
  EXPECT_EQ(fair_shares(std::array{16, 2, 16}, 16), (std::vector{7, 2, 7}));
  EXPECT_EQ(fair_shares(std::array{4, 4, 4}, 2), (std::vector{1, 1, 1}));
}

TEST(Team, ATraceRunsEveryTaskOnItsOwnThread) {
  TaskTrace trace;
  std::vector<int> members;
  Team(4).for_each(8, [&](int64_t, int member) { members.push_back(member); });
  EXPECT_EQ(members, (std::vector{0, 0, 1, 1, 2, 2, 3, 3}));
  ASSERT_EQ(trace.loops.size(), 1);
  EXPECT_EQ(trace.loops[0].members, 4);
  EXPECT_EQ(trace.loops[0].seconds.size(), 8);
}

}  // namespace
}  // namespace onward::testing
