#include "providers/cpu/compute/quantized/repacked_gemm.h"

namespace onward::cpu {
namespace {

/// A Gemm would cut a deeper product here anyway.
constexpr int64_t kMostRepackedColumns = 1024;

}  // namespace

RepackedGemm::RepackedGemm(const PackedMatrix& b, int64_t rows, bool transposes, Words words,
                           int threads)
    : b_(b),
      rows_(rows),
      transposes_(transposes),
      words_(depth() % 2 == 0 ? words : Words::kFloat32),
      threads_(threads),
      chunk_(round_up(ceil_div(b.columns, ceil_div(b.columns, kMostRepackedColumns)),
                      simd::kMaxPanelWidth)) {}

size_t RepackedGemm::scratch_bytes() const {
  const int64_t pairs = words_ == Words::kBf16Pairs ? rows_ * depth() / 2 : 0;
  return (chunk_floats() + threads_ * panel_floats() + pairs) * sizeof(float);
}

void RepackedGemm::repack(Team& team, const float* packed, int64_t first, int64_t count,
                          float* buffers, float* chunk) const {
  const simd::Kernels& simd = *b_.simd;
  const int64_t panels = ceil_div(count, simd.panel_width);
  team.for_each(panels, static_cast<double>(count * b_.depth), [&](int64_t i, int member) {
    const int64_t column = i * simd.panel_width;
    const MatrixView panel =
        b_.read_panel(packed, first + column, buffers + member * panel_floats());
    if (transposes_) {
      pack_rows(simd, {panel.data, panel.columns, panel.rows, 1, panel.row_stride}, column, count,
                chunk, words_);
    } else {
      Team alone(1);
      pack(simd, panel, chunk + column * words_in(b_.depth, words_), alone, words_);
    }
  });
}

void RepackedGemm::run(Team& team, const GemmOperands& operands, std::byte* scratch) const {
  auto* chunk = reinterpret_cast<float*>(scratch);
  float* buffers = chunk + chunk_floats();
  const int64_t stride = words_in(depth(), words_);
  const float* a = operands.a;
  if (words_ == Words::kBf16Pairs) {
    float* pairs = buffers + threads_ * panel_floats();
    team.for_ranges(rows_, static_cast<double>(stride) / 4, [&](int64_t row, int64_t end) {
      make_words(*b_.simd, words_, a + row * depth(), (end - row) * depth(), pairs + row * stride);
    });
    a = pairs;
  }
  for (int64_t first = 0; first < b_.columns; first += chunk_) {
    const int64_t count = std::min(chunk_, b_.columns - first);
    repack(team, operands.packed_b, first, count, buffers, chunk);
    GemmShape shape = transposes_
                          ? GemmShape{rows_, b_.depth, words_in(count, words_), stride, b_.depth}
                          : GemmShape{rows_, count, stride, stride, b_.columns};
    shape.words = words_;
    const GemmOperands part = transposes_
                                  ? GemmOperands{a + words_in(first, words_), chunk, operands.c,
                                                 nullptr, first > 0 ? operands.c : nullptr}
                                  : GemmOperands{a, chunk, operands.c + first};
    Gemm(*b_.simd, std::move(shape), {}, team.size()).run(team, part);
  }
}

}  // namespace onward::cpu
