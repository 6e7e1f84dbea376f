// The host's forms of the kernels' functions that are written in PTX. This is a part of shim.h.

/// The emulator defines this as the kernel's IS_BFLOAT, which says what a pair holds.
extern const bool kIsBfloat;

inline float from_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short to_f16(float x) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
}

inline unsigned and_or(unsigned x, unsigned mask, unsigned bits) { return (x & mask) | bits; }
inline float fast_exp2(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }

inline void prefetch_lines(const void* start, unsigned bytes) {
  if (reinterpret_cast<unsigned long>(start) % 16 != 0 || bytes % 16 != 0) __builtin_trap();
}

inline void load_once(unsigned (&words)[4], const unsigned* from) {
  if (reinterpret_cast<unsigned long>(from) % 16 != 0) __builtin_trap();
  __builtin_memcpy(words, from, sizeof words);
}

static void* shared_memory() {
  alignas(1024) static char memory[99 << 10];
  return memory;
}

static float half_of(unsigned pair, int which) {
  const unsigned short bits = pair >> 16 * which;
  return kIsBfloat ? __uint_as_float(static_cast<unsigned>(bits) << 16) : from_f16(bits);
}

static unsigned pair_of(float low, float high) {
  const auto narrow = [](float x) -> unsigned {
    const unsigned bits = __float_as_uint(x);
    return !kIsBfloat ? to_f16(x) : x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  };
  return narrow(low) | narrow(high) << 16;
}

static unsigned fma_pairs(unsigned a, unsigned b, unsigned c) {
  return pair_of(fma(half_of(a, 0), half_of(b, 0), half_of(c, 0)),
                 fma(half_of(a, 1), half_of(b, 1), half_of(c, 1)));
}

/// Returns what each lane of the warp gives. There are two sets of slots, which take turns, so that
/// a lane that runs ahead overwrites nothing that the others have yet to read.
template <class T>
static const T* of_each_lane(const T& own) {
  static T slots[2][1024];
  static bool turns[1024];
  T* set = slots[(turns[threadIdx.x] ^= true) ? 1 : 0];
  set[threadIdx.x] = own;
  wait_for_others(0, 0);
  return set + threadIdx.x / 32 * 32;
}

static void multiply_add(float (&sums)[4], const unsigned (&left)[4], unsigned right0,
                         unsigned right1) {
  struct Fragments {
    float left[4][2];
    float right[2][2];
  } own;
  for (int i = 0; i < 8; ++i) own.left[i / 2][i % 2] = half_of(left[i / 2], i % 2);
  for (int i = 0; i < 4; ++i) own.right[i / 2][i % 2] = half_of(i < 2 ? right0 : right1, i % 2);
  const Fragments* lanes = of_each_lane(own);
  for (int i = 0; i < 4; ++i) {
    const unsigned column = threadIdx.x % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) {
      sums[i] += lanes[threadIdx.x % 32 / 4 * 4 + k % 8 / 2].left[k / 8 * 2 + i / 2][k % 2] *
                 lanes[column * 4 + k % 8 / 2].right[k / 8][k % 2];
    }
  }
}

template <bool kTransposes>
static void load_squares(unsigned (&pairs)[4], const unsigned short* row) {
  struct alignas(16) Row {
    unsigned short at[8];
  };
  const Row* rows = of_each_lane(*reinterpret_cast<const Row*>(row));
  const unsigned g = threadIdx.x % 32 / 4;
  const unsigned t = threadIdx.x % 4;
  for (int i = 0; i < 4; ++i) {
    const auto at = [&](unsigned j) -> unsigned {
      return kTransposes ? rows[8 * i + j].at[g] : rows[8 * i + g].at[j];
    };
    pairs[i] = at(2 * t) | at(2 * t + 1) << 16;
  }
}

/// A copy leaves NaN in its target until the thread waits for it, so that a missing wait shows.
struct Copies {
  struct alignas(16) Bytes {
    unsigned long words[2];
  };
  Bytes* targets[128];
  Bytes contents[128];
  int count;
};

static Copies& own_copies() {
  static Copies copies[256];
  return copies[threadIdx.x];
}

static void start_copy(void* to, const void* from, int real_bytes) {
  Copies& own = own_copies();
  own.contents[own.count] =
      real_bytes > 0 ? *static_cast<const Copies::Bytes*>(from) : Copies::Bytes();
  *(own.targets[own.count++] = static_cast<Copies::Bytes*>(to)) = {~0UL, ~0UL};
}

static void finish_copies() {
  for (Copies& own = own_copies(); own.count > 0; --own.count)
    *own.targets[own.count - 1] = own.contents[own.count - 1];
}
