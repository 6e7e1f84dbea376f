// The limits that Linux's control groups, and so containers, put on this process. In each function
// `root` is where /proc and /sys are. On other systems those are missing, and there is no limit.
#pragma once

#include <filesystem>
#include <optional>

namespace onward::os {

/// Returns how many CPUs' time the process is allowed, rounded up.
std::optional<int64_t> cgroup_cpu_quota(const std::filesystem::path& root = "/");

/// Returns how many more bytes the process can write to before the kernel kills it, under the
/// tightest of its groups' limits and the machine's own size. Caches that the kernel can drop count
/// as free, and so does the swap that the process may use.
std::optional<int64_t> memory_headroom(const std::filesystem::path& root = "/");

}  // namespace onward::os
