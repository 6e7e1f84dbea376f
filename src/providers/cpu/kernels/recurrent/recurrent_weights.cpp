#include "providers/cpu/kernels/recurrent/recurrent_weights.h"

#include <cmath>

namespace onward::cpu {
namespace {

PackedRecurrence packed_as_codes(const Simd& simd, const Tensor& r, const Tensor& row_scales) {
  constexpr int64_t kBlock = 64;
  const int64_t rows = r.shape()[1];
  const int64_t hidden = r.shape()[2];
  const int64_t blocks = ceil_div(hidden, kBlock);
  const BlockLayout layout(simd, {8, kBlock, true, false}, hidden, rows);
  const Tensor packed(DType::kFloat32, {r.shape()[0], layout.words()});
  std::vector<uint8_t> codes(rows * blocks * kBlock);
  std::vector<float> scales(rows * blocks);
  std::vector<float> zeros(rows * blocks);
  const auto bytes = [](const auto& vector) {
    return reinterpret_cast<const std::byte*>(vector.data());
  };
  Team alone(1);
  for (int64_t direction = 0; direction < r.shape()[0]; ++direction) {
    for (int64_t i = 0; i < rows; ++i) {
      const float* row = r.data<float>() + (direction * rows + i) * hidden;
      const float scale = row_scales.data<float>()[direction * rows + i];
      const auto steps = [&](int64_t j) { return scale != 0 ? std::lrint(row[j] / scale) : 0; };
      int64_t lowest = 0;
      for (int64_t j = 0; j < hidden; ++j) lowest = std::min<int64_t>(lowest, steps(j));
      lowest = std::max<int64_t>(lowest, -255);
      for (int64_t j = 0; j < hidden; ++j)
        codes[i * blocks * kBlock + j] = static_cast<uint8_t>(steps(j) - lowest);
      std::fill_n(&scales[i * blocks], blocks, scale);
      std::fill_n(&zeros[i * blocks], blocks, static_cast<float>(-lowest));
    }
    layout.pack({hidden, rows, 8, kBlock, bytes(codes), bytes(scales), bytes(zeros), false},
                packed.data<int32_t>() + direction * layout.words(), alone);
  }
  return {packed, layout};
}

}  // namespace

std::optional<PackedRecurrence> PackedRecurrence::of(const Node& node, const Simd& simd) {
  // In a subgraph the shapes may not have been checked yet.
  const Tensor* r = node.input(ops::kRecurrentWeights)->constant();
  if (r == nullptr || r->dtype() != DType::kFloat32 || r->rank() != 3 || r->size() == 0 ||
      Dim(r->shape()[2]) * node.integer("gates") != r->shape()[1]) {
    return std::nullopt;
  }
  const Value* scales = node.input(ops::kRecurrentScales);
  if (scales != nullptr && scales->constant() != nullptr && node.integer("gates") == ops::kLstm &&
      scales->constant()->size() == product(r->shape(), 0, 2)) {
    return packed_as_codes(simd, r->owned(), scales->constant()->owned());
  }
  const RecurrentWeights<float> weights(simd, node, r->shape());
  const Tensor packed(DType::kFloat32, {weights.size()});
  weights.lay_out(r->data<float>(), packed.data<float>());
  return PackedRecurrence{packed};
}

}  // namespace onward::cpu
