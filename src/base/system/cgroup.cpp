#include "base/system/cgroup.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

#include "base/shape.h"

namespace onward::os {
namespace {

namespace fs = std::filesystem;

/// Stands for no limit, and leaves room for sums.
constexpr int64_t kUnlimited = int64_t{1} << 60;

/// Returns the folders of the process's group for a controller, and of each group above it, since
/// those set limits too. A line of /proc/self/cgroup is "number:controllers:path". Version 2 lists
/// no controllers, and a path may have colons of its own.
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    // Controllers that share a folder give it all their names, and most systems link each to it.
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    if (std::error_code ignored; !fs::exists(folder, ignored)) folder.replace_filename(controller);
    folders.push_back(folder);
    for (const fs::path& part : fs::path(path).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

/// Gives `otherwise` if the file is missing, or says "max".
int64_t number_in(const fs::path& file, int64_t otherwise) {
  int64_t number = 0;
  return std::ifstream(file) >> number ? std::min(number, kUnlimited) : otherwise;
}

/// Reads a file whose lines each start with a name and a number.
std::map<std::string, int64_t> figures_in(const fs::path& file) {
  std::map<std::string, int64_t> figures;
  std::ifstream lines(file);
  for (std::string line, name; std::getline(lines, line);) {
    std::istringstream words(line);
    words >> name;
    words >> figures[name];
  }
  return figures;
}

/// Reads version 2's file, or else version 1's.
int64_t quota_in(const fs::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    quota = number_in(folder / "cpu.cfs_quota_us", 0);
    period = number_in(folder / "cpu.cfs_period_us", 0);
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kUnlimited;
}

int64_t headroom_in(const fs::path& folder, int64_t free_swap) {
  const auto room = [&](const char* limit, const char* usage) {
    const int64_t most = number_in(folder / limit, kUnlimited);
    return most < kUnlimited ? most - number_in(folder / usage, 0) : kUnlimited;
  };
  const int64_t version2 = room("memory.max", "memory.current");
  const int64_t version1 = room("memory.limit_in_bytes", "memory.usage_in_bytes");
  if (std::min(version1, version2) == kUnlimited) return kUnlimited;
  auto stat = figures_in(folder / "memory.stat");
  if (version2 < kUnlimited) {
    const int64_t swap = std::min(free_swap, room("memory.swap.max", "memory.swap.current"));
    return version2 + std::max<int64_t>(swap, 0) + stat["active_file"] + stat["inactive_file"] +
           stat["slab_reclaimable"];
  }
  // Version 1 limits the sum of memory and swap.
  const int64_t both = room("memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes");
  return std::min(version1 + free_swap, both) + stat["total_active_file"] +
         stat["total_inactive_file"];
}

std::optional<int64_t> if_limited(int64_t amount) {
  return amount < kUnlimited ? std::optional(amount) : std::nullopt;
}

}  // namespace

std::optional<int64_t> cgroup_cpu_quota(const fs::path& root) {
  int64_t least = kUnlimited;
  for (const fs::path& folder : group_folders(root, "cpu"))
    least = std::min(least, quota_in(folder));
  return if_limited(least);
}

std::optional<int64_t> memory_headroom(const fs::path& root) {
  auto kib = figures_in(root / "proc/meminfo");
  const int64_t free_swap = kib["SwapFree:"] << 10;
  // MemAvailable would be closer, but it takes the caches of some file systems for used memory.
  int64_t least = kib["MemTotal:"] > 0
                      ? (kib["MemTotal:"] - kib["AnonPages:"] - kib["Shmem:"]) * 1024 + free_swap
                      : kUnlimited;
  for (const fs::path& folder : group_folders(root, "memory"))
    least = std::min(least, headroom_in(folder, free_swap));
  return if_limited(least);
}

}  // namespace onward::os
