#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#include "base/format.h"
#include "base/os.h"
#include "base/shape.h"

namespace onward::os {
namespace {

size_t whole_pages(size_t bytes) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  return round_up(static_cast<int64_t>(bytes), page);
}

int physical_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    std::set<std::string> cores;  // Hyperthreads of one core have the same list of siblings.
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      std::string siblings = std::to_string(cpu);
      std::ifstream(text("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
          siblings;
      cores.insert(siblings);
    }
    return static_cast<int>(cores.size());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

/// The CPUs that the cgroup in `folder` may use, in version 2's files or else version 1's.
int64_t quota_in(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : INT_MAX;
}

int cgroup_quota() {
  int64_t least = INT_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool version2 = line.starts_with("0::");
    if (!version2 && line.find(":cpu,") == std::string::npos &&
        line.find(":cpu:") == std::string::npos) {
      continue;
    }
    std::filesystem::path folder = version2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    least = std::min(least, quota_in(folder));
    const std::filesystem::path group = line.substr(line.rfind(':') + 1);
    for (const auto& part : group.relative_path()) {
      least = std::min(least, quota_in(folder /= part));
    }
  }
  return static_cast<int>(least);
}

}  // namespace

void* allocate_pages(size_t bytes) {
  const size_t size = whole_pages(bytes);
  void* mapping =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* block = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + size, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(block, size, MADV_HUGEPAGE);
#endif
  return block;
}

void free_pages(void* block, size_t bytes) { munmap(block, whole_pages(bytes)); }

int usable_cores() { return std::max(1, std::min(physical_cores(), cgroup_quota())); }

void after_fork(void (*callback)()) { pthread_atfork(nullptr, nullptr, callback); }

}  // namespace onward::os
