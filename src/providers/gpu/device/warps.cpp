#include "providers/gpu/device/warps.h"

namespace onward::gpu {

std::string_view warp_helpers() {
  return R"(
#ifndef WARP
#define WARP 32
#define WARP_LANE (THREAD % WARP)
#define UNROLL _Pragma("unroll")
#define SHUFFLE(x, lane) __shfl_sync(0xFFFFFFFFu, x, lane)
#define SHUFFLE_XOR(x, bits) __shfl_xor_sync(0xFFFFFFFFu, x, bits)
#define ACROSS_WARP(x, COMBINE)                         \
  UNROLL for (int gap_ = WARP / 2; gap_ > 0; gap_ /= 2) { \
    const auto other_ = SHUFFLE_XOR(x, gap_);           \
    x = COMBINE(x, other_);                             \
  }

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

// A copy of a struct of narrow elements would be made one element at a time, so it goes by words.
template <int N, class T>
FUNCTION Pack<T, N> load_pack(const T* from) {
  if constexpr (sizeof(T) < 4 && sizeof(T) * N >= 4) {
    const auto words = load_pack<sizeof(T) * N / 4>((const u32*)from);
    Pack<T, N> pack;
    UNROLL for (int p = 0; p < N; ++p) pack.at[p] = (T)(words.at[p * sizeof(T) / 4] >> p * sizeof(T) % 4 * 8);
    return pack;
  } else {
    return *(const Pack<T, N>*)from;
  }
}

template <int N, class T>
FUNCTION void store_pack(T* to, const Pack<T, N>& pack) {
  if constexpr (sizeof(T) < 4 && sizeof(T) * N >= 4) {
    Pack<u32, sizeof(T) * N / 4> words = {};
    UNROLL for (int p = 0; p < N; ++p)
      words.at[p * sizeof(T) / 4] |= ((u32)pack.at[p] & ((1u << sizeof(T) * 8) - 1)) << p * sizeof(T) % 4 * 8;
    store_pack((u32*)to, words);
  } else {
    *(Pack<T, N>*)to = pack;
  }
}

#define KEEP_LOADS_ABOVE __syncwarp()
#define LENGTH(values) (int)(sizeof(values) / sizeof(values[0]))
#define EACH_NUMBER UNROLL for (int p = 0; p < WIDTH; ++p)
#define LOAD_WIDE(x, i, values) {                                                         \
    const auto pack_ = load_pack<LENGTH(values)>(x##_data + (i));                         \
    UNROLL for (int p_ = 0; p_ < LENGTH(values); ++p_) values[p_] = decode_##x(pack_.at[p_]); \
  }
#define STORE_WIDE(y, i, values) {                                                        \
    Pack<decltype(encode_##y(values[0])), LENGTH(values)> pack_;                          \
    UNROLL for (int p_ = 0; p_ < LENGTH(values); ++p_) pack_.at[p_] = encode_##y(values[p_]); \
    store_pack(y##_data + (i), pack_);                                                    \
  }

#ifdef __CUDA_ARCH__
// Given two constants, the compiler would take an instruction for each.
FUNCTION u32 and_or(u32 x, u32 mask, u32 bits) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(x), "r"(mask), "r"(bits));
  return result;
}

FUNCTION float fast_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

FUNCTION void prefetch_lines(const void* start, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(start), "r"(bytes));
#endif
}

FUNCTION void load_once(u32 (&words)[4], const u32* from) {
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "l"(from) : "memory");
}

FUNCTION void* shared_memory() {
  extern __shared__ __align__(1024) u8 memory[];
  return memory;
}
#endif

template <class T>
FUNCTION void prefetch(const T* start, idx count) {
  const u64 begin = (u64)start & ~(u64)15;
  const u64 end = (u64)(start + count) & ~(u64)15;
  if (end > begin) prefetch_lines((const void*)begin, (u32)(end - begin));
}
#endif
)";
}

int64_t with_packs(Task& task, DType dtype, int64_t length) {
  const int64_t width = task.has_warps() && length % wide_count(dtype) == 0 ? wide_count(dtype) : 1;
  task.define("WIDTH", width).include(task.has_warps() ? warp_helpers() : R"(
#define EACH_NUMBER for (int p = 0; p < 1; ++p)
#define LOAD_WIDE(x, i, values) { values[0] = x(i); }
#define STORE_WIDE(y, i, values) { set_##y(i, values[0]); }
)");
  return width;
}

}  // namespace onward::gpu
