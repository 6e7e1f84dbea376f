// Which cores are worth a thread.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace onward::os {

/// A LogicalCpu is one hardware thread.
struct LogicalCpu {
  /// Hyperthreads of one core have the same name here.
  std::string core;
  bool is_efficiency_core;
};

/// Counts the cores, but for efficiency cores unless there are no others. A loop ends with its
/// slowest thread, so those would hold the rest up.
int count_fast_cores(std::span<const LogicalCpu> cpus);

/// Describes these CPUs by Linux's files under `root`.
std::vector<LogicalCpu> linux_cpus(std::span<const int> numbers,
                                   const std::filesystem::path& root = "/");

}  // namespace onward::os
