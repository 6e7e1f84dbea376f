// The threads of a block, as fibers that take turns.
#pragma once

#include "emulator.h"

namespace onward::gpu::cuda::fake {

/// Runs `body` for each thread. A warp's lanes take turns from one shuffle to the next, and its
/// warps from one barrier to the next. Either order must do, so `is_reversed` shows a race. The
/// world's lock must be held.
void run_block(uint32_t threads, bool is_reversed,
               FunctionRef<void(uint32_t, Emulator::Wait)> body);

}  // namespace onward::gpu::cuda::fake
