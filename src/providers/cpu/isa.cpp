#include "providers/cpu/isa.h"

#include <algorithm>

#include "base/error.h"
#include "base/system/os.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include "base/system/sysctl.h"
#endif

namespace onward::cpu {

namespace simd {
// clang-format off
namespace avx512bf16 { void add_bf16_gemm(Kernels&); }
namespace avx512vnni { void add_block_gemm(Kernels&); void add_integer_gemm(Kernels&); }
namespace avx512 { void add_all(Kernels&); }
namespace avxvnni { void add_block_gemm(Kernels&); void add_integer_gemm(Kernels&); }
namespace avx2 { void add_all(Kernels&); }
namespace sse4 { void add_all(Kernels&); }
namespace neonbf16 { void add_bf16_gemm(Kernels&); }
namespace neoni8mm { void add_integer_gemm(Kernels&); }
namespace neondot { void add_block_gemm(Kernels&); void add_integer_gemm(Kernels&); }
namespace neon { void add_all(Kernels&); }
namespace baseline { void add_all(Kernels&); }
// clang-format on
}  // namespace simd

namespace {

struct Candidate {
  std::string_view name;
  bool runs_here;
  /// Fills in the table, or, for an extension, changes that of the next candidate.
  void (*add_kernels)(simd::Kernels&);
};

template <auto kFirst, auto kSecond>
void both(simd::Kernels& table) {
  kFirst(table);
  kSecond(table);
}

/// Lists the instruction sets, best first. The features are those that cmake/Simd.cmake compiles
/// each with.
std::vector<Candidate> candidates() {
  std::vector<Candidate> list;
#if defined(__x86_64__)
  // These also check that the OS saves the wide registers.
  const bool sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  // Not every compiler has a name for F16C and AVX-VNNI.
  unsigned older = 0;
  unsigned newer = 0;
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &older, &unused);
  __get_cpuid_count(7, 1, &newer, &unused, &unused, &unused);
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2") && (older & bit_F16C) != 0;
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  list = {
      {"avx512bf16", vnni && __builtin_cpu_supports("avx512bf16"), simd::avx512bf16::add_bf16_gemm},
      {"avx512vnni", vnni,
       both<simd::avx512vnni::add_block_gemm, simd::avx512vnni::add_integer_gemm>},
      {"avx512", avx512, simd::avx512::add_all},
      {"avxvnni", avx2 && (newer & bit_AVXVNNI) != 0,
       both<simd::avxvnni::add_block_gemm, simd::avxvnni::add_integer_gemm>},
      {"avx2", avx2, simd::avx2::add_all},
      {"sse4", sse4, simd::sse4::add_all}};
#elif defined(__aarch64__)
#if defined(__linux__)
  // The headers of glibc 2.28 have no names for these bits.
  constexpr uint64_t kI8mm = 1 << 13;
  constexpr uint64_t kBf16 = 1 << 14;
  const bool dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  const bool i8mm = dot && (getauxval(AT_HWCAP2) & kI8mm) != 0;
  const bool bf16 = dot && (getauxval(AT_HWCAP2) & kBf16) != 0;
#elif defined(__APPLE__)
  const bool dot = os::sysctl_number("hw.optional.arm.FEAT_DotProd") != 0;
  const bool i8mm = dot && os::sysctl_number("hw.optional.arm.FEAT_I8MM") != 0;
  const bool bf16 = dot && os::sysctl_number("hw.optional.arm.FEAT_BF16") != 0;
#else
  const bool dot = false;
  const bool i8mm = false;
  const bool bf16 = false;
#endif
  list = {{"neonbf16", bf16, simd::neonbf16::add_bf16_gemm},
          {"neoni8mm", i8mm, simd::neoni8mm::add_integer_gemm},
          {"neondot", dot, both<simd::neondot::add_block_gemm, simd::neondot::add_integer_gemm>},
          {"neon", true, simd::neon::add_all}};
#endif
  list.push_back({"baseline", true, simd::baseline::add_all});
  return list;
}

}  // namespace

const std::vector<Isa>& available_isas() {
  // The list is never destroyed, since a daemon thread may be in a kernel when the process exits.
  static const auto* const isas = new std::vector<Isa>([] {
    std::vector<Candidate> worst_first = candidates();
    std::ranges::reverse(worst_first);
    std::vector<Isa> list;
    simd::Kernels table{};
    for (const Candidate& candidate : worst_first) {
      if (!candidate.runs_here) continue;
      candidate.add_kernels(table);
      list.insert(list.begin(), {candidate.name, table});
    }
    return list;
  }());
  return *isas;
}

const Isa& default_isa() {
  const std::string setting = os::environment("ONWARD_ISA");
  if (setting.empty()) return available_isas().front();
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
