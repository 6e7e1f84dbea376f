#include "providers/cpu/peak.h"

#include <array>
#include <chrono>
#include <numeric>

#include "base/memory/tensor.h"
#include "base/system/thread_pool.h"
#include "providers/cpu/simd/attention.h"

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

double measure_read_bandwidth(const Isa& isa, int threads) {
  // Far more than any cache holds, as rows of 256 bytes, of which a task adds up a mebibyte.
  constexpr int64_t kTasks = 1024;
  constexpr int64_t kRows = 4096;
  constexpr int64_t kLength = 64;
  Team team(threads > 0 ? threads : default_thread_count());
  const Tensor memory(DType::kFloat32, {kTasks, kRows, kLength});
  const auto part = [&](int64_t task) { return memory.data<float>() + task * kRows * kLength; };
  team.for_each(kTasks, [&](int64_t task, int) { std::fill_n(part(task), kRows * kLength, 1.0F); });
  const std::vector<float> ones(kRows, 1);
  const auto start = std::chrono::steady_clock::now();
  team.for_each(kTasks, [&](int64_t task, int) {
    std::array<float, kLength> sums;
    isa.kernels.weigh_rows({ones.data(), 0, 1, kRows}, {part(task), kLength, kRows, kLength},
                           sums.data());
  });
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return static_cast<double>(memory.byte_size()) / elapsed.count();
}

}  // namespace onward::cpu
