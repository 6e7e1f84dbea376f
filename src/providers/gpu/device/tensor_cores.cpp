#include "providers/gpu/device/tensor_cores.h"

namespace onward::gpu {
namespace {

constexpr std::string_view kInstructions = R"(
#define QUAD (WARP_LANE / 4)
#define QUAD_LANE (WARP_LANE % 4)

FUNCTION u16 to_narrow(float x) { return IS_BFLOAT ? to_bf16(x) : to_f16(x); }
FUNCTION float from_narrow(u16 bits) { return IS_BFLOAT ? from_bf16(bits) : from_f16(bits); }

#ifdef __CUDA_ARCH__
FUNCTION u32 pair_of(float low, float high) {
  u32 pair;
  asm("cvt.rn." NARROW "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

FUNCTION u32 fma_pairs(u32 a, u32 b, u32 c) {
  u32 pair;
  asm("fma.rn." NARROW "x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

FUNCTION void multiply_add(float (&sums)[4], const u32 (&left)[4], u32 right0, u32 right1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." NARROW "." NARROW ".f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right0), "r"(right1));
}

// Loads four squares of 8 by 8 from shared memory. Lane 8i + r names row r of square i.
template <bool TRANSPOSES>
FUNCTION void load_squares(u32 (&pairs)[4], const u16* row) {
  #define LOAD_SQUARES(how) \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3]) \
                 : "r"((u32)__cvta_generic_to_shared(row)) : "memory")
  if (TRANSPOSES) LOAD_SQUARES(".trans");
  else LOAD_SQUARES("");
}

// Starts to copy 16 bytes to shared memory, of which those past `real_bytes` are zeros.
FUNCTION void start_copy(void* to, const void* from, int real_bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"((u32)__cvta_generic_to_shared(to)), "l"(from), "r"(real_bytes) : "memory");
}

FUNCTION void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif
)";

}  // namespace

Task with_tensor_cores(Task task, DType dtype) {
  const bool is_bfloat = dtype == DType::kBFloat16;
  return task.include(warp_helpers())
      .define("IS_BFLOAT", is_bfloat ? 1 : 0)
      .define("NARROW", is_bfloat ? R"("bf16")" : R"("f16")")
      .include(kInstructions);
}

}  // namespace onward::gpu
