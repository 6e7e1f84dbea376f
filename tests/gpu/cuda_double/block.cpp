// A checked longjmp would refuse to go to another stack.
#undef _FORTIFY_SOURCE

#include "block.h"

#include <ucontext.h>

#include <csetjmp>

namespace onward::gpu::cuda::fake {
namespace {

constexpr uint32_t kWarp = 32;

/// Each fiber is made once, and runs one thread after another. swapcontext makes a system call, so
/// it only starts them.
class Block {
 public:
  void run(uint32_t threads, bool is_reversed, FunctionRef<void(uint32_t, Emulator::Wait)> body) {
    expect(threads % kWarp == 0, "the double lacks part warps");
    body_ = &body;
    is_reversed_ = is_reversed;
    while (fibers_.size() < threads) add_fiber();
    const uint32_t warps = threads / kWarp;
    for (bool goes_on = true; goes_on;) {
      uint32_t waiting = 0;
      for (uint32_t i = 0; i < warps; ++i) waiting += run_warp(in_turn(i, warps) * kWarp) ? 1 : 0;
      expect(waiting == 0 || waiting == warps, "not all threads of a block meet a barrier");
      goes_on = waiting > 0;
    }
  }

  static Block& only() {
    static Block& block = *new Block;
    return block;
  }

 private:
  enum class State : uint8_t { kDone, kAtBarrier, kAtShuffle };

  struct Fiber {
    std::jmp_buf place;
    /// A kernel's parameters may take 32 KiB, and are copied a few times.
    std::unique_ptr<char[]> stack{new char[kStackBytes]};
    State state = State::kDone;
    int lane = 0;
    uint64_t given = 0;
    uint64_t taken = 0;
  };

  static constexpr size_t kStackBytes = 256 << 10;

  uint32_t in_turn(uint32_t i, uint32_t count) const { return is_reversed_ ? count - 1 - i : i; }

  /// Returns whether the warp has stopped at a barrier.
  bool run_warp(uint32_t first) {
    for (;;) {
      for (uint32_t i = 0; i < kWarp; ++i) resume(first + in_turn(i, kWarp));
      const State state = fibers_[first].state;
      for (uint32_t i = first; i < first + kWarp; ++i) {
        expect(fibers_[i].state == state, "not all lanes of a warp meet a shuffle or a barrier");
        if (state == State::kAtShuffle) fibers_[i].taken = fibers_[first + fibers_[i].lane].given;
      }
      if (state != State::kAtShuffle) return state == State::kAtBarrier;
    }
  }

  void add_fiber() {
    running_ = fibers_.size();
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibers_.emplace_back().stack.get(), 0, kStackBytes};
    context.uc_link = nullptr;
    makecontext(&context, serve, 0);
    if (_setjmp(scheduler_) == 0) setcontext(&context);
  }

  [[noreturn]] static void serve() {
    for (Block& block = only();; (*block.body_)(block.running_, wait)) block.yield(State::kDone);
  }

  static uint64_t wait(int lane, uint64_t value) {
    Fiber& fiber = only().fibers_[only().running_];
    fiber.lane = lane;
    fiber.given = value;
    only().yield(lane < 0 ? State::kAtBarrier : State::kAtShuffle);
    return fiber.taken;
  }

  void resume(uint32_t thread) {
    running_ = thread;
    if (_setjmp(scheduler_) == 0) _longjmp(fibers_[thread].place, 1);
  }

  void yield(State state) {
    fibers_[running_].state = state;
    if (_setjmp(fibers_[running_].place) == 0) _longjmp(scheduler_, 1);
  }

  const FunctionRef<void(uint32_t, Emulator::Wait)>* body_ = nullptr;
  bool is_reversed_ = false;
  std::deque<Fiber> fibers_;
  std::jmp_buf scheduler_ = {};
  uint32_t running_ = 0;
};

}  // namespace

void run_block(uint32_t threads, bool is_reversed,
               FunctionRef<void(uint32_t, Emulator::Wait)> body) {
  Block::only().run(threads, is_reversed, body);
}

}  // namespace onward::gpu::cuda::fake
