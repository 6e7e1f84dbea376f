// Makes CUDA's C into the host's C++. It includes nothing, so that a kernel builds in a moment.

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

static struct { unsigned x; } threadIdx, blockIdx;
static void (*host_barrier)();

inline void __syncthreads() {
  const unsigned own = threadIdx.x;
  host_barrier();
  threadIdx.x = own;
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
OF_ONE(cos) OF_ONE(cosh) OF_ONE(erf) OF_ONE(exp) OF_ONE(expm1) OF_ONE(fabs) OF_ONE(floor) OF_ONE(log)
OF_ONE(log1p) OF_ONE(rint) OF_ONE(sin) OF_ONE(sinh) OF_ONE(sqrt) OF_ONE(tan) OF_ONE(tanh)
OF_TWO(copysign) OF_TWO(fmod) OF_TWO(pow)
    // clang-format on
    inline float fma(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

template <class T>
constexpr char kLetter = '0' + sizeof(T);
template <class T>
constexpr char kLetter<T*> = 'p';

template <class... Parameters>
const char* letters_of(void (*)(Parameters...)) {
  static constexpr char kLetters[] = {kLetter<Parameters>..., 0};
  return kLetters;
}

template <class T>
T next_argument(const unsigned long*& arguments) {
  T value;
  __builtin_memcpy(&value, arguments++, sizeof value);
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
  extern "C" const char* parameters() { return letters_of(kernel); }                   \
  extern "C" unsigned bound() { return GROUP; }                                        \
  extern "C" void thread(const unsigned long* arguments, unsigned block, unsigned own, \
                         void (*barrier)()) {                                          \
    blockIdx.x = block, threadIdx.x = own, host_barrier = barrier;                     \
    call(kernel, arguments);                                                           \
  }
