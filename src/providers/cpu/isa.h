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

/// Those that this build has and this CPU runs, best first.
const std::vector<Isa>& available_isas();

/// The best, or the best that is no higher than the environment variable ONWARD_ISA names.
/// Throws if it names none.
const Isa& default_isa();

}  // namespace onward::cpu
