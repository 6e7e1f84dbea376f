#pragma once

#include <filesystem>
#include <optional>

namespace onward::os {

/// How many CPUs' time Linux's control groups allow this process, rounded up. `root` is where /proc
/// and /sys are.
std::optional<int64_t> cgroup_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace onward::os
