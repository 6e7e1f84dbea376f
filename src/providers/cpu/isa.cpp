#include "providers/cpu/isa.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace onward::cpu {

namespace simd {
// clang-format off
namespace avx512vnni { Kernels make_kernels(); }
namespace avx512 { Kernels make_kernels(); }
namespace avx2 { Kernels make_kernels(); }
namespace sse4 { Kernels make_kernels(); }
namespace neon { Kernels make_kernels(); }
namespace baseline { Kernels make_kernels(); }
// clang-format on
}  // namespace simd

namespace {

struct Candidate {
  std::string_view name;
  bool runs_here;
  simd::Kernels (*make_kernels)();
};

/// Best first. The features are those that cmake/Simd.cmake compiles each with.
std::vector<Candidate> candidates() {
  std::vector<Candidate> list;
#if defined(__x86_64__)
  // These also check that the OS saves the wide registers.
  const bool sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  list = {{"avx512vnni", vnni, simd::avx512vnni::make_kernels},
          {"avx512", avx512, simd::avx512::make_kernels},
          {"avx2", avx2, simd::avx2::make_kernels},
          {"sse4", sse4, simd::sse4::make_kernels}};
#elif defined(__aarch64__)
  list = {{"neon", true, simd::neon::make_kernels}};
#endif
  list.push_back({"baseline", true, simd::baseline::make_kernels});
  return list;
}

}  // namespace

const std::vector<Isa>& available_isas() {
  static const std::vector<Isa> isas = [] {
    std::vector<Isa> list;
    for (const Candidate& candidate : candidates()) {
      if (candidate.runs_here) list.push_back({candidate.name, candidate.make_kernels()});
    }
    return list;
  }();
  return isas;
}

const Isa& default_isa() {
  const char* setting = std::getenv("ONWARD_ISA");
  if (setting == nullptr || *setting == '\0') return available_isas().front();
  std::vector<std::string> names;
  bool reached = false;
  for (const Candidate& candidate : candidates()) {
    reached |= candidate.name == setting;
    if (reached && candidate.runs_here) {
      return *std::ranges::find(available_isas(), candidate.name, &Isa::name);
    }
    names.emplace_back(candidate.name);
  }
  fail(ErrorCode::kInvalidArgument, "expected ONWARD_ISA to be one of {}, got '{}'", join(names),
       setting);
}

}  // namespace onward::cpu
