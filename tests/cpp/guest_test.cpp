// Sharing a process and a machine with others.

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "base/cgroup.h"
#include "base/mutex.h"
#include "support.h"

namespace onward::testing {
namespace {

namespace fs = std::filesystem;

std::optional<int64_t> quota_with(const std::map<std::string, std::string>& files) {
  const fs::path root = fs::temp_directory_path() / text("onward-cgroup-{}", getpid());
  for (const auto& [name, contents] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents << "\n";
  }
  const auto quota = os::cgroup_cpu_quota(root);
  fs::remove_all(root);
  return quota;
}

TEST(Cgroup, TheTightestQuotaAboveTheProcessCounts) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}),
            std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "50000 100000"}}),
            1);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pod/app"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000"},
                        {"sys/fs/cgroup/pod/app/cpu.max", "800000 100000"}}),
            3);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/job"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                        {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "400000"},
                        {"sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000"}}),
            4);
}

TEST(Mutex, IsFreeInTheChildOfAFork) {
  Mutex mutex;
  std::atomic<bool> is_held = false;
  const std::jthread holder([&](const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    is_held = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    lock.unlock();
    // If it ended before the fork, ThreadSanitizer would call it a leak in the child.
    while (!stop.stop_requested()) std::this_thread::yield();
  });
  while (!is_held) std::this_thread::yield();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    mutex.lock();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Team, ACheckpointStopsALongLoop) {
  for (const int size : {1, 3}) {
    Team team(size);
    std::atomic<int64_t> done = 0;
    team.set_checkpoint([&] { require(done == 0, "stopped"); });
    EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, "stopped", [&] {
      team.for_ranges(1'000'000, 1e8, [&](int64_t begin, int64_t end) {
        done += end - begin;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      });
    }));
    EXPECT_LT(done, 1'000'000);
  }
}

}  // namespace
}  // namespace onward::testing
