#include "providers/gpu/device/dialect.h"

#include <bit>
#include <cmath>

#include "base/error.h"

namespace onward::gpu {
namespace {

using enum DType;

constexpr std::string_view kPrelude = R"(
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;

#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
typedef long i64;
typedef unsigned long u64;
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define GROUP_INDEX ((idx)get_group_id(0))
#define SWAP_IF_ZERO(address, value) atomic_cmpxchg(address, 0, value)
#define FLOAT_OF_BITS(bits) as_float((u32)(bits))
#define BITS_OF_FLOAT(x) as_uint(x)
#define DOUBLE_OF_BITS(bits) as_double((u64)(bits))
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_DOUBLE
#endif
FUNCTION float from_f16(u16 bits) { return vload_half(0, (const half*)&bits); }
FUNCTION u16 to_f16(float x) {
  u16 bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}
#else
typedef long long i64;
typedef unsigned long long u64;
#ifdef HAS_SPILLED
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP, GROUPS_TOGETHER > 1 ? GROUPS_TOGETHER * 3 / 4 : 1)
#elif GROUPS_TOGETHER > 0
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP, GROUPS_TOGETHER)
#else
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP)
#endif
#define FUNCTION static __device__ inline
#define GLOBAL
#define LOCAL __shared__
#define BARRIER __syncthreads()
#define THREAD ((int)threadIdx.x)
#define GROUP_INDEX ((idx)blockIdx.x)
#define SWAP_IF_ZERO(address, value) atomicCAS(address, 0, value)
#define FLOAT_OF_BITS(bits) __uint_as_float((u32)(bits))
#define BITS_OF_FLOAT(x) __float_as_uint(x)
#define DOUBLE_OF_BITS(bits) __longlong_as_double((i64)(bits))
#define HAS_DOUBLE
#endif

// The tests' emulation has its own forms of the functions that are written in PTX.
#ifdef __CUDA_ARCH__
FUNCTION float from_f16(u16 bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FUNCTION u16 to_f16(float x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif

typedef INDEX_TYPE idx;

#define MIN(a, b) ((b) < (a) ? (b) : (a))
#define MAX(a, b) ((b) > (a) ? (b) : (a))
#define SMALLER(a, b) ((b) < (a) || (b) != (b) ? (b) : (a))
#define LARGER(a, b) ((b) > (a) || (b) != (b) ? (b) : (a))
#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
#define MINUS_INFINITY FLOAT_OF_BITS(0xFF800000u)
#define COUNT(array) ((int)(sizeof(array) / sizeof(idx)))
#define OFFSET(i, sizes, strides) offset_of(i, sizes, strides, COUNT(sizes))

FUNCTION idx offset_of(idx i, const idx* sizes, const idx* strides, int rank) {
  idx offset = 0;
  for (int axis = rank - 1; axis > 0; i /= sizes[axis--]) offset += i % sizes[axis] * strides[axis];
  return offset + i * strides[0];
}

FUNCTION float from_bf16(u16 bits) { return FLOAT_OF_BITS((u32)bits << 16); }
FUNCTION u16 to_bf16(float x) {
#if __CUDA_ARCH__ >= 800
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
#else
  const u32 bits = BITS_OF_FLOAT(x);
  return (u16)((x != x ? bits | 0x400000u : bits + 0x7FFFu + (bits >> 16 & 1)) >> 16);
#endif
}

#ifdef HAS_DOUBLE
// Rounds to an odd last bit, so that rounding once more gives what rounding once would.
FUNCTION float to_odd_float(double x) {
  const float rounded = (float)x;
  const u32 bits = BITS_OF_FLOAT(rounded);
  if (rounded == x || x != x || (bits & 1) != 0) return rounded;
  return FLOAT_OF_BITS(fabs(x) > fabs((double)rounded) ? bits + 1 : bits - 1);
}
#endif

// Keeps the first fault of a run, for the host to read.
FUNCTION void report_fault(GLOBAL i64* record, int tag, i64 number) {
  if (SWAP_IF_ZERO((GLOBAL int*)record, tag) == 0) record[1] = number;
}
)";

std::string float_literal(DType dtype, double x) {
  if (dtype == kFloat64) return text("DOUBLE_OF_BITS({:#x}UL)", std::bit_cast<uint64_t>(x));
  return text("FLOAT_OF_BITS({:#x}u)", std::bit_cast<uint32_t>(static_cast<float>(x)));
}

std::string integer_literal(DType dtype, uint64_t bits) {
  return text("({}){:#x}UL", compute_type(dtype), bits);
}

}  // namespace

std::string_view prelude() { return kPrelude; }

bool is_computable(DType dtype, bool has_float64) {
  if (dtype == kFloat64) return has_float64;
  return is_native_number(dtype) || dtype == kBool || dtype == kFloat16 || dtype == kBFloat16;
}

bool is_movable(DType dtype) { return dtype != kString && size_of(dtype) <= 8; }

DType bits_of(DType dtype) {
  const size_t size = size_of(dtype);
  return size == 1 ? kUInt8 : size == 2 ? kUInt16 : size == 4 ? kUInt32 : kUInt64;
}

DType widened(DType dtype) { return dtype == kFloat16 || dtype == kBFloat16 ? kFloat32 : dtype; }

DType wrapping(DType dtype) {
  return !is_integer(dtype) ? widened(dtype) : size_of(dtype) == 8 ? kUInt64 : kUInt32;
}

std::string_view storage_type(DType dtype) {
  if (dtype == kFloat32) return "float";
  if (dtype == kFloat64) return "double";
  constexpr std::string_view kIntegers[][4] = {{"u8", "u16", "u32", "u64"},
                                               {"i8", "i16", "i32", "i64"}};
  return kIntegers[is_signed_integer(dtype) ? 1 : 0][std::countr_zero(size_of(dtype))];
}

std::string decoded(DType dtype, std::string_view stored) {
  if (dtype == kFloat16) return text("from_f16({})", stored);
  if (dtype == kBFloat16) return text("from_bf16({})", stored);
  const int bits = info(dtype).bits;
  if (!is_integer(dtype) || bits >= 8) return std::string(stored);
  const int sign = is_signed_integer(dtype) ? 1 << (bits - 1) : 0;
  return text("((({} & {}) ^ {}) - {})", stored, (1 << bits) - 1, sign, sign);
}

std::string encoded(DType dtype, std::string_view value) {
  if (dtype == kFloat16) return text("to_f16({})", value);
  if (dtype == kBFloat16) return text("to_bf16({})", value);
  const int bits = info(dtype).bits;
  const std::string cast = text("({})({})", storage_type(dtype), value);
  return is_integer(dtype) && bits < 8 ? text("({} & {})", cast, (1 << bits) - 1) : cast;
}

std::string literal(const Tensor& scalar) {
  if (is_float(scalar.dtype())) return float_literal(scalar.dtype(), scalar.to_double());
  return integer_literal(scalar.dtype(), scalar.to_int());
}

std::string lowest(DType dtype) {
  if (is_float(dtype)) return float_literal(dtype, -HUGE_VAL);
  return integer_literal(dtype,
                         is_signed_integer(dtype) ? ~uint64_t{0} << (info(dtype).bits - 1) : 0);
}

std::string highest(DType dtype) {
  if (is_float(dtype)) return float_literal(dtype, HUGE_VAL);
  const int digits = dtype == kBool ? 1 : info(dtype).bits - (is_signed_integer(dtype) ? 1 : 0);
  return integer_literal(dtype, ~uint64_t{0} >> (64 - digits));
}

}  // namespace onward::gpu
