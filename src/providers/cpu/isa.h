// Choosing an instruction set.
#pragma once

#include <string_view>
#include <vector>

#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

struct Isa {
  std::string_view name;
  simd::Kernels kernels;
};

/// Returns the instruction sets that this build has and this CPU runs, best first.
[[gnu::visibility("default")]] const std::vector<Isa>& available_isas();

/// Returns the best instruction set, or the best that is no higher than the environment variable
/// ONWARD_ISA names. Throws if that names none.
[[gnu::visibility("default")]] const Isa& default_isa();

}  // namespace onward::cpu
