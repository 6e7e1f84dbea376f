// All that the GPU kernels need of CUDA or OpenCL. Both drivers are thin: what can be done once for
// both is done above this interface.
#pragma once

#include <functional>
#include <span>
#include <variant>

#include "base/error.h"
#include "base/memory/device.h"
#include "ops/geometry.h"

namespace onward::gpu {

/// Every kernel runs in groups of this many threads, with at most this much local memory. A device
/// that offers less is not listed.
constexpr int kGroupSize = 256;
constexpr size_t kLocalBytes = 32 << 10;

/// A Program is a compiled kernel. Any number of threads may launch it at once.
class Program {
 public:
  virtual ~Program() = default;

  std::string name;
};

/// An Argument is a buffer's handle, or a number of 4 or 8 bytes. Both drivers read it in place,
/// from its start.
struct Argument {
  union {
    void* handle;
    int64_t wide;
    int32_t narrow;
  };
  size_t size;
};

/// Work is done in the order in which it is queued. One thread at a time uses a queue.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Returns host memory that the device reads quickly.
  virtual std::span<std::byte> staging() = 0;
  // The host's side of these two is in use until `finish`.
  virtual void write(Address target, const void* source, size_t bytes) = 0;
  virtual void read(void* target, Address source, size_t bytes) = 0;
  virtual void launch(const Program& program, int64_t groups,
                      std::span<const Argument> arguments) = 0;
  virtual void finish() = 0;
};

constexpr size_t kStagingBytes = size_t{1} << 20;

/// Says to what type the operands of a float32 product may be rounded.
enum class Rounding : uint8_t { kNone, kTf32, kBFloat16 };

/// A Product is [batch, m, k] times [batch, k, n]. Each matrix is dense and row-major, and no size
/// is 0.
struct Product {
  struct Operand {
    bool is_transposed = false;
    int64_t batch_stride = 0;  ///< It is counted in elements.
  };

  DType dtype;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Operand a = {};
  Operand b = {};
  Rounding rounding = Rounding::kNone;
};

/// Channels first, with no bias.
struct Convolution {
  DType dtype;
  Shape x;
  Shape w;
  Shape y;
  ops::Window window;
  int64_t groups;
  Rounding rounding = Rounding::kNone;
};

/// A Routine is a vendor's routine, prepared for one problem. Each address is a multiple of
/// Device::kAlignment.
struct Routine {
  std::string_view library;
  size_t scratch_bytes;
  std::function<void(Queue&, Address first, Address second, Address result, Address scratch)> run;
};

/// A Refusal says why a vendor's library does not take a problem, which a slower kernel of ours
/// then does.
struct Refusal {
  std::string reason;
  /// It is true unless the problem is of a kind that the library is known to lack.
  bool is_unexpected = false;
};

using Offer = std::variant<Routine, Refusal>;

/// A Driver serves one device, and is thread-safe. Failures are Errors that say what to do.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual bool has_float64() const = 0;
  /// Returns how many threads it takes to keep the device busy.
  virtual int64_t width() const = 0;

  virtual void* allocate(size_t bytes) = 0;
  virtual void free(void* handle) noexcept = 0;
  virtual std::unique_ptr<Queue> create_queue() = 0;
  /// `source` is in the language of dialect.h, and defines one kernel.
  virtual std::unique_ptr<Program> compile(const std::string& name, const std::string& source) = 0;

  virtual Offer product(const Product& problem) = 0;
  /// `queue` is lent for asking the library.
  virtual Offer convolution(const Convolution& problem, Queue& queue) = 0;

  // These work as Device's functions of the same names do.
  virtual Address adopt(Address foreign, size_t bytes) = 0;
  virtual Address publish(Address own) const = 0;
  virtual void wait_for_others() = 0;
  virtual Interconnect* interconnect() { return nullptr; }
};

/// No driver survives a fork. `name` is the kind of device.
[[noreturn]] inline void refuse_after_fork(std::string_view name) {
  fail(ErrorCode::kFail,
       "{} was in use before this process was forked, and cannot be used in it; start processes "
       "with 'spawn', or first use the device after the fork",
       name);
}

}  // namespace onward::gpu
