#include "providers/cpu/kernels/recurrent/recurrent_weights.h"

#include <cmath>

namespace onward::cpu {
namespace {

PackedRecurrence packed_as_codes(const Simd& simd, const Tensor& r, const Tensor& row_scales) {
  const int64_t rows = r.shape()[1];
  const int64_t hidden = r.shape()[2];
  const int64_t size = hidden % 256 == 0 ? 256 : hidden % 128 == 0 ? 128 : 32;
  const int64_t blocks = ceil_div(hidden, size);
  std::vector<uint8_t> codes(row_scales.size() * blocks * size);
  std::vector<float> scales(row_scales.size() * blocks);
  std::vector<float> zeros(scales.size());
  for (int64_t i = 0; i < row_scales.size(); ++i) {
    const float scale = row_scales.data<float>()[i];
    Ints steps(hidden);
    for (int64_t j = 0; scale != 0 && j < hidden; ++j)
      steps[j] = std::lrint(r.data<float>()[i * hidden + j] / scale);
    // The zero point is the middle code if the row allows that, since it then costs nothing.
    const auto [lowest, highest] = std::ranges::minmax(steps);
    const int64_t zero =
        lowest < -128 ? -std::max<int64_t>(lowest, -255) : 255 - std::max<int64_t>(highest, 127);
    for (int64_t j = 0; j < hidden; ++j)
      codes[i * blocks * size + j] = static_cast<uint8_t>(static_cast<uint64_t>(steps[j]) + zero);
    std::fill_n(&scales[i * blocks], blocks, scale);
    std::fill_n(&zeros[i * blocks], blocks, static_cast<float>(zero));
  }

  const bool has_zeros = std::ranges::count(zeros, 128.0F) < std::ssize(zeros);
  const BlockLayout layout(simd, {8, size, has_zeros, false}, hidden, rows);
  const Tensor packed(DType::kFloat32, {r.shape()[0], layout.words()});
  Team alone(1);
  for (int64_t direction = 0; direction < r.shape()[0]; ++direction) {
    const auto own = [&](const auto& all) {
      return reinterpret_cast<const std::byte*>(&all[all.size() / r.shape()[0] * direction]);
    };
    layout.pack({hidden, rows, 8, size, own(codes), own(scales), own(zeros), false},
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
