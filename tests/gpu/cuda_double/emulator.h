// Running a kernel's CUDA source on the host.
#pragma once

#include "world.h"

namespace onward::gpu::cuda::fake {

/// The double's machine code is this line, the target, a line break and the source.
constexpr std::string_view kImageStart = "A kernel for sm_";

class Emulator {
 public:
  Emulator(const std::string& name, std::string source);

  static constexpr int kPointer = -1;
  /// This is HostWait in shim.h.
  using Wait = uint64_t (*)(int lane, uint64_t value);

  /// Returns each parameter's size, or kPointer.
  const std::vector<int>& parameters() const { return parameters_; }
  /// Returns the most threads in a block that the source allows.
  uint32_t bound() const { return bound_; }
  void run(uint32_t blocks, uint32_t threads, const uint64_t* arguments) const;

 private:
  void (*thread_)(const uint64_t* arguments, uint32_t block, uint32_t thread, Wait wait);
  std::vector<int> parameters_;
  uint32_t bound_;
};

}  // namespace onward::gpu::cuda::fake
