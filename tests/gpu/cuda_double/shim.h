// Makes CUDA's C into the host's C++. It includes no library, so that a kernel builds in a moment.

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

static struct { unsigned x; } threadIdx, blockIdx;

/// Waits for the block, or with a lane from 0 up for the warp, and then returns that lane's value.
using HostWait = unsigned long (*)(int lane, unsigned long value);
static HostWait host_wait;

inline unsigned long wait_for_others(int lane, unsigned long value) {
  const unsigned own = threadIdx.x;
  value = host_wait(lane, value);
  threadIdx.x = own;
  return value;
}

inline void __syncwarp() { wait_for_others(0, 0); }
inline void __syncthreads() { wait_for_others(-1, 0); }

template <class T>
T __shfl_sync(unsigned mask, T x, int lane) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  if (mask != ~0U) __builtin_trap();
  unsigned long bits = 0;
  __builtin_memcpy(&bits, &x, sizeof x);
  bits = wait_for_others(lane & 31, bits);
  __builtin_memcpy(&x, &bits, sizeof x);
  return x;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T x, int bits) {
  return __shfl_sync(mask, x, static_cast<int>(threadIdx.x) ^ bits);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long bytes = static_cast<unsigned long>(high) << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

inline int atomicCAS(int* place, int expected, int value) {
  return __sync_val_compare_and_swap(place, expected, value);
}
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

// clang-format off
#define OF_ONE(name) \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define OF_TWO(name) \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
OF_ONE(acos) OF_ONE(acosh) OF_ONE(asin) OF_ONE(asinh) OF_ONE(atan) OF_ONE(atanh) OF_ONE(ceil)
OF_ONE(cos) OF_ONE(cosh) OF_ONE(erf) OF_ONE(exp) OF_ONE(exp2) OF_ONE(expm1) OF_ONE(fabs) OF_ONE(floor) OF_ONE(log)
OF_ONE(log1p) OF_ONE(rint) OF_ONE(sin) OF_ONE(sinh) OF_ONE(sqrt) OF_ONE(tan) OF_ONE(tanh)
OF_TWO(copysign) OF_TWO(fmax) OF_TWO(fmin) OF_TWO(fmod) OF_TWO(pow)
    // clang-format on
    inline float fma(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

#include "ptx.h"

template <class T>
constexpr int kSize = sizeof(T);
template <class T>
constexpr int kSize<T*> = -1;  // This is Emulator::kPointer.

/// It is static, or the loader would share its array among kernels whose structs have one name.
template <class... Parameters>
static const int* sizes_of(void (*)(Parameters...)) {
  static constexpr int kSizes[] = {kSize<Parameters>..., 0};
  return kSizes;
}

template <class T>
T next_argument(const unsigned long*& arguments) {
  T value;
  __builtin_memcpy(&value, arguments, sizeof value);
  arguments += (sizeof value + 7) / 8;
  return value;
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), const unsigned long* arguments) {
  // Braces put the arguments in order.
  struct Caller {
    Caller(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  };
  Caller{kernel, next_argument<Parameters>(arguments)...};
}

#define ENTRY_POINTS(kernel)                                                           \
  extern "C" const int* parameters() { return sizes_of(kernel); }                      \
  extern "C" unsigned bound() { return GROUP; }                                        \
  extern "C" void thread(const unsigned long* arguments, unsigned block, unsigned own, \
                         HostWait wait) {                                              \
    blockIdx.x = block, threadIdx.x = own, host_wait = wait;                           \
    call(kernel, arguments);                                                           \
  }
