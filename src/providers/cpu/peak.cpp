#include "providers/cpu/peak.h"

#include <chrono>
#include <numeric>

#include "base/thread_pool.h"

namespace onward::cpu {

double measure_peak_flops(const Isa& isa, int threads) {
  constexpr int64_t kRounds = 20'000;
  constexpr int64_t kTasksPerThread = 64;
  Team team(threads > 0 ? threads : default_thread_count());
  std::vector<double> operations(team.size() * kTasksPerThread);
  const auto saturate = [&] {
    team.for_each(std::ssize(operations),
                  [&](int64_t task, int) { operations[task] = isa.kernels.saturate_fma(kRounds); });
  };
  saturate();  // Wakes the threads, and lets the clock speed settle.
  const auto start = std::chrono::steady_clock::now();
  saturate();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return std::accumulate(operations.begin(), operations.end(), 0.0) / elapsed.count();
}

}  // namespace onward::cpu
