#include "base/cgroup.h"

#include <fstream>

#include "base/shape.h"

namespace onward::os {
namespace {

/// That of the group in `folder`, from version 2's file or else version 1's.
int64_t quota_in(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : INT64_MAX;
}

}  // namespace

std::optional<int64_t> cgroup_cpu_quota(const std::filesystem::path& root) {
  int64_t least = INT64_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool version2 = line.starts_with("0::");
    if (!version2 && line.find(":cpu,") == std::string::npos &&
        line.find(":cpu:") == std::string::npos) {
      continue;
    }
    // Each group above this one sets a limit too.
    std::filesystem::path folder = root / (version2 ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    least = std::min(least, quota_in(folder));
    const std::filesystem::path group = line.substr(line.rfind(':') + 1);
    for (const auto& part : group.relative_path())
      least = std::min(least, quota_in(folder /= part));
  }
  return least < INT64_MAX ? std::optional(least) : std::nullopt;
}

}  // namespace onward::os
