// Laying out the right operand of a product in panels.

#include "providers/cpu/simd/transposition.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

void pack_panel(const float* b, int64_t row_stride, int64_t column_stride, int64_t rows,
                int64_t columns, float* panel) {
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  if (column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row, b += row_stride, panel += width) {
      for_each_span(columns, [&](auto span) { store(span.get(b), panel + span.start); });
    }
  } else if (column_stride == 0) {
    for (int64_t row = 0; row < rows; ++row, b += row_stride, panel += width) {
      const Vec all = splat(hn::GetLane(load_first(b, 1)));
      for_each_span(columns,
                    [&](auto span) { store(span.or_else(all, splat(0)), panel + span.start); });
    }
  } else if (row_stride == 1) {
    transpose_padded(b, column_stride, columns, rows, panel, width, width);
  } else {
    for (int64_t row = 0; row < rows; ++row, b += row_stride, panel += width) {
      store(splat(0), panel + width - kLanes);
      for (int64_t i = 0; i < columns; ++i) {
        __builtin_memcpy(panel + i, b + i * column_stride, sizeof(float));
      }
    }
  }
}

}  // namespace

void add_packing(Kernels& table) { table.pack_panel = pack_panel; }

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
