// Winograd's F(4x4, 3x3) in integers; compute/quantized/integer_winograd.h says why it is exact.

#include "providers/cpu/simd/images.h"
#include "providers/cpu/simd/integer_tile.h"
#include "providers/cpu/simd/squares.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

#if HWY_TARGET != HWY_SCALAR
namespace {

using ShortTag = hn::CappedTag<int16_t, 16>;
using Shorts = hn::Vec<ShortTag>;

/// The points are 0, 1, -1, 2, -2 and infinity.
ONWARD_INLINE void points_of_codes(const Shorts (&d)[6], Shorts (&v)[6]) {
  const Shorts even = d[4] - d[2];
  const Shorts odd = d[3] - d[1];
  const Shorts far_even = d[4] - hn::ShiftLeft<2>(d[2]);
  const Shorts far_odd = d[3] - hn::ShiftLeft<2>(d[1]);
  v[0] = even + hn::ShiftLeft<2>(d[0] - d[2]);
  v[1] = far_even + far_odd;
  v[2] = far_even - far_odd;
  v[3] = even + (odd + odd);
  v[4] = even - (odd + odd);
  v[5] = d[5] - d[3] - hn::ShiftLeft<2>(odd);
}

/// The last point's weights are a quarter of their due, to fit in 16 bits.
ONWARD_INLINE void outputs_of_sums(const IntVec (&m)[6], IntVec (&y)[4]) {
  const IntVec even[2] = {m[1] + m[2], m[3] + m[4]};
  const IntVec odd[2] = {m[1] - m[2], m[3] - m[4]};
  y[0] = m[0] + even[0] + even[1];
  y[1] = odd[0] + (odd[1] + odd[1]);
  y[2] = even[0] + hn::ShiftLeft<2>(even[1]);
  y[3] = odd[0] + hn::ShiftLeft<2>(odd[1] + odd[1] + m[5]);
}

void transform_codes(const uint8_t* const* pixels, int64_t channels, uint8_t zero, bool is_signed,
                     int32_t* target, int64_t stride) {
  constexpr ShortTag kShorts;
  constexpr hn::Rebind<uint8_t, ShortTag> kCodes;
  const int16_t flip = is_signed ? 128 : 0;
  const Shorts flips = hn::Set(kShorts, flip);
  const Shorts zeros = hn::Set(kShorts, static_cast<int16_t>(zero ^ flip));
  for (int64_t i = 0; i < channels; i += hn::MaxLanes(kShorts)) {
    int32_t* next = target + i / 2;
    transform_square<6, 6, points_of_codes>(
        [&](int row, int column) {
          return hn::Xor(hn::PromoteTo(kShorts, hn::LoadU(kCodes, pixels[6 * row + column] + i)),
                         flips) -
                 zeros;
        },
        [&](int, int, Shorts v) {
          hn::StoreU(v, kShorts, reinterpret_cast<int16_t*>(next));
          next += stride;
        });
  }
}

template <int kVectors = kPanelVectors>
void finish_tiles(const IntegerWinogradOutput& t, const IntegerPanel& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return finish_tiles<kVectors - 1>(t, p);
  }
  // The outputs come 576 times too large, which is 9 times 64. This is the inverse of 9 modulo
  // 2^32.
  const IntVec ninth = splat_int(0x38E38E39);
  const TilePostOps<kVectors> post_ops(p);
  alignas(kCacheLine) typename TilePostOps<kVectors>::Sums outputs[4];
  const int32_t* sums = t.sums;
  const int64_t stride = t.stride;
  for (const TilePlace* place = t.places; place != t.places + t.tiles; ++place) {
    for (int64_t i = 0; i < kVectors * kLanes; i += kLanes, sums += kLanes) {
      const IntVec start = load(p.starts + i);
      transform_square<6, 4, outputs_of_sums>(
          [&](int row, int column) { return load(sums + (6 * row + column) * stride); },
          [&](int row, int column, IntVec y) {
            store(hn::ShiftRight<6>(wrapping_product(y, ninth)) + start, outputs[row][column] + i);
          });
    }
    for (int64_t row = 0; row < place->rows; ++row)
      post_ops.finish(outputs[row], place->pixel + row * t.image_width, place->columns);
  }
}

}  // namespace

void add_integer_winograd(Kernels& table) {
  table.winograd_codes = {transform_codes, finish_tiles<>};
}
#else
void add_integer_winograd(Kernels&) {}
#endif

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
