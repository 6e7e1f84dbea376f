// Matrix products in float32.

#include "providers/cpu/simd/float_tile.h"
#include "providers/cpu/simd/narrow_tile.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

struct Floats {
  static ONWARD_INLINE Vec add_products(Vec sums, Vec a, Vec b) { return hn::MulAdd(a, b, sums); }
};

template <class Weight>
FloatProducts products_by() {
  using Tiles = FloatTiles<Floats, Weight>;
  return {[](const Panel& p) {
            is_narrow(p) ? multiply_narrow<Weight>(p) : multiply_by_tiles<Tiles>(p);
          },
          Tiles::template multiply_row<>};
}

double saturate_fma(int64_t rounds) {
  constexpr int kChains = kFloatTileRows * kPanelVectors;
  volatile float seed = 0.5F;  // Keeps the compiler from working out the result.
  const Vec factor = splat(seed);
  Vec chains[kChains];
  ONWARD_UNROLL for (Vec& chain : chains) chain = splat(seed);
  for (int64_t i = 0; i < rounds; ++i) {
    ONWARD_UNROLL for (Vec& chain : chains) chain = hn::MulAdd(factor, factor, chain);
  }
  Vec total = splat(0);
  ONWARD_UNROLL for (const Vec& chain : chains) total = total + chain;
  seed = sum_of(total);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace

void add_gemm(Kernels& table) {
  table.lanes = kLanes;
  table.panel_width = kPanelVectors * kLanes;
  table.tile_rows = kFloatTileRows;
  table.floats = products_by<float>();
  table.by_float16 = products_by<hwy::float16_t>();
  table.by_bfloat16 = products_by<hwy::bfloat16_t>();
  table.saturate_fma = saturate_fma;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
