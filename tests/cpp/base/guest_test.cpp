// Sharing a process and a machine with others.

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "base/system/cgroup.h"
#include "base/system/mutex.h"
#include "base/system/topology.h"
#include "support/support.h"

namespace onward::testing {
namespace {

namespace fs = std::filesystem;

using Files = std::map<std::string, std::string>;

template <auto kRead>
std::optional<int64_t> read_from(const Files& files) {
  const fs::path root = fs::temp_directory_path() / text("onward-cgroup-{}", getpid());
  for (const auto& [name, contents] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents << "\n";
  }
  const auto limit = kRead(root);
  fs::remove_all(root);
  return limit;
}
std::optional<int64_t> quota_with(const Files& files) {
  return read_from<os::cgroup_cpu_quota>(files);
}
std::optional<int64_t> headroom_with(const Files& files) {
  return read_from<os::memory_headroom>(files);
}

std::optional<int64_t> fast_cores_of_six(const fs::path& root) {
  return os::count_fast_cores(os::linux_cpus(std::array{0, 1, 2, 3, 4, 5}, root));
}

TEST(Topology, HyperthreadsAndEfficiencyCoresAreLeftOut) {
  const auto cpu = [](int number, const char* file) {
    return text("sys/devices/system/cpu/cpu{}/{}", number, file);
  };
  const char* siblings = "topology/thread_siblings_list";
  EXPECT_EQ(read_from<fast_cores_of_six>({}), 6);
  EXPECT_EQ(read_from<fast_cores_of_six>({{cpu(0, siblings), "0-1"},
                                          {cpu(1, siblings), "0-1"},
                                          {"sys/devices/cpu_atom/cpus", "3-4,5"}}),
            2);
  EXPECT_EQ(read_from<fast_cores_of_six>(
                {{cpu(0, "cpu_capacity"), "380"}, {cpu(1, "cpu_capacity"), "860"}}),
            5);
  EXPECT_EQ(read_from<fast_cores_of_six>({{"sys/devices/cpu_atom/cpus", "0-5"}}), 6);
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

TEST(Cgroup, ControllersComeInAnyOrderAndPathsMayHaveColons) {
  for (const std::string folder : {"cpu", "cpuacct,cpu"}) {
    EXPECT_EQ(quota_with({{"proc/self/cgroup", "4:cpuacct,cpu:/job"},
                          {"sys/fs/cgroup/" + folder + "/job/cpu.cfs_quota_us", "200000"},
                          {"sys/fs/cgroup/" + folder + "/job/cpu.cfs_period_us", "100000"}}),
              2);
  }
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pod.slice:cri-containerd:a1"},
                        {"sys/fs/cgroup/pod.slice:cri-containerd:a1/cpu.max", "300000 100000"}}),
            3);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "3:cpuset:/a:cpu:b"},
                        {"sys/fs/cgroup/cpu/b/cpu.max", "100000 100000"}}),
            std::nullopt);
}

TEST(Cgroup, HeadroomCountsCachesAndSwapAsFree) {
  EXPECT_EQ(headroom_with({}), std::nullopt);
  Files files = {{"proc/meminfo", "MemTotal: 90 kB\nSwapFree: 2 kB\nAnonPages: 9 kB\nShmem: 1 kB"},
                 {"proc/self/cgroup", "0::/pod/app"},
                 {"sys/fs/cgroup/pod/app/memory.max", "max"}};
  EXPECT_EQ(headroom_with(files), 82 << 10);
  files.insert(
      {{"sys/fs/cgroup/pod/memory.max", "5000"},
       {"sys/fs/cgroup/pod/memory.current", "4000"},
       {"sys/fs/cgroup/pod/memory.stat", "anon 3700\nactive_file 100\ninactive_file 200"}});
  EXPECT_EQ(headroom_with(files), 1300 + 2048);
  files["sys/fs/cgroup/pod/memory.swap.max"] = "0";
  EXPECT_EQ(headroom_with(files), 1300);
  EXPECT_EQ(headroom_with({{"proc/self/cgroup", "4:memory:/job"},
                           {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"},
                           {"sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000"},
                           {"sys/fs/cgroup/memory/job/memory.usage_in_bytes", "4000"},
                           {"sys/fs/cgroup/memory/job/memory.stat", "total_inactive_file 30"}}),
            1030);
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
