// Random bits, a vector of counters at a time.

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// Each of Philox's 32-bit words is the low half of a lane, and the high half is ignored.
void random_bits(uint64_t seed, uint64_t step, uint64_t first, int64_t count, uint64_t* bits) {
  constexpr hn::ScalableTag<uint64_t> d;
  constexpr hn::ScalableTag<uint32_t> kWords;
  const auto times = [&](auto lanes, uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
    return hn::MulEven(hn::TruncateTo(kWords, lanes), hn::Set(kWords, factor));
#else
    return hn::MulEven(hn::BitCast(kWords, lanes), hn::Set(kWords, factor));
#endif
  };
  const auto join = [&](auto low, auto high) {
    return hn::Or(hn::And(low, hn::Set(d, UINT32_MAX)), hn::ShiftLeft<32>(high));
  };
  for (int64_t i = 0; i < count; i += hn::MaxLanes(d)) {
    const auto index = hn::Set(d, first) + hn::ShiftLeft<1>(hn::Iota(d, 0) + hn::Set(d, i));
    hn::Vec<decltype(d)> c[4] = {index, hn::ShiftRight<32>(index), hn::Set(d, step),
                                 hn::Set(d, step >> 32)};
    ONWARD_UNROLL for (uint64_t round = 0; round < 10; ++round) {
      const auto early = times(c[0], 0xD2511F53);
      const auto late = times(c[2], 0xCD9E8D57);
      c[0] =
          hn::Xor(hn::ShiftRight<32>(late), hn::Xor(c[1], hn::Set(d, seed + round * 0x9E3779B9)));
      c[2] = hn::Xor(hn::ShiftRight<32>(early),
                     hn::Xor(c[3], hn::Set(d, (seed >> 32) + round * 0xBB67AE85)));
      c[1] = late;
      c[3] = early;
    }
    hn::StoreInterleaved2(join(c[0], c[1]), join(c[2], c[3]), d, bits + 2 * i);
  }
}

}  // namespace

void add_random(Kernels& table) { table.random_bits = random_bits; }

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
