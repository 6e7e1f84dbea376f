#include "base/system/topology.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "base/format.h"

namespace onward::os {
namespace {

/// Reads a list such as "0-3,8". A file that is missing lists nothing.
std::set<int> read_cpu_list(const std::filesystem::path& path) {
  std::set<int> cpus;
  std::ifstream file(path);
  for (int first = 0; file >> first; file.ignore()) {
    int last = first;
    if (file.peek() == '-') file.ignore() >> last;
    while (first <= last) cpus.insert(first++);
  }
  return cpus;
}

}  // namespace

int count_fast_cores(std::span<const LogicalCpu> cpus) {
  std::set<std::string> fast;
  std::set<std::string> slow;
  for (const LogicalCpu& cpu : cpus) (cpu.is_efficiency_core ? slow : fast).insert(cpu.core);
  return static_cast<int>(fast.empty() ? slow.size() : fast.size());
}

std::vector<LogicalCpu> linux_cpus(std::span<const int> numbers,
                                   const std::filesystem::path& root) {
  // Intel's efficiency cores are listed. Arm's show in their capacity, where the fastest core has
  // 1024, the middle ones of three kinds have over 700, and the little ones have under 500.
  constexpr int kLeastCapacity = 600;
  const std::set<int> atoms = read_cpu_list(root / "sys/devices/cpu_atom/cpus");
  std::vector<LogicalCpu> cpus;
  for (const int number : numbers) {
    const std::filesystem::path folder = root / text("sys/devices/system/cpu/cpu{}", number);
    std::string siblings = std::to_string(number);
    std::ifstream(folder / "topology/thread_siblings_list") >> siblings;
    int capacity = kLeastCapacity;
    std::ifstream(folder / "cpu_capacity") >> capacity;
    cpus.push_back({siblings, atoms.contains(number) || capacity < kLeastCapacity});
  }
  return cpus;
}

}  // namespace onward::os
