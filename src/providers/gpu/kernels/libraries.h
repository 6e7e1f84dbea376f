// Handing work to a vendor's library, and accounting for the work that it does not take.
#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

Offer ask_library(const Gpu& gpu, const Problem& problem);

/// Gives the launch of a routine. An operand that its problem lacks is `Array()`.
Launch run_routine(Setup& s, const Gpu& gpu, Routine routine, std::vector<Array> operands);

/// Gives the library's routine if it offers one, and otherwise the kernel that `own` prepares.
Launch library_or_own(Setup& s, const Gpu& gpu, const Problem& problem, std::vector<Array> operands,
                      FunctionRef<Launch()> own);

/// Gives our own kernel, which tells a profile why it runs. It warns of an unexpected refusal, once
/// in a session.
Launch fall_back(const Gpu& gpu, Refusal refusal, Launch own);

}  // namespace onward::gpu
