// The experts of a mixture, and embeddings that are read from a packed matrix.

#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/stored_packing.h"

namespace onward::cpu {
namespace {

/// The rows are sorted by their experts, so that each expert's weights are read once, and only if
/// a token has chosen it.
Launch expert_linear(Setup& s, const Simd& simd) {
  const PackedMatrix matrix = packed_matrix_of(simd, s.node);
  const int64_t count = s.size(1);
  const int64_t choices_per_row = s.shape(1)[1] / s.shape()[1];
  const size_t sorted_x = s.reserve(count * matrix.depth * sizeof(float));
  const size_t sorted_y = s.reserve(count * matrix.columns * sizeof(float));
  const size_t scratch = s.reserve(matrix.scratch_bytes(count, s.threads()));
  return [=, experts = s.node.integer("experts"),
          rounds = s.node.flag("rounds_input")](const Call& call) {
    const auto* choices = call.in<int64_t>(1);
    Ints order = iota(0, count);
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return choices[i]; });
    require(choices[order.front()] >= 0 && choices[order.back()] < experts,
            "expected each choice to be one of the {} experts", experts);
    auto* x = call.scratch<float>(sorted_x);
    auto* y = call.scratch<float>(sorted_y);
    const int64_t depth = matrix.depth;
    const int64_t width = matrix.columns;
    call.team().for_ranges(count, static_cast<double>(depth) / 4, [&](int64_t i, int64_t end) {
      for (; i < end; ++i)
        std::copy_n(call.in<float>(0) + order[i] / choices_per_row * depth, depth, x + i * depth);
    });
    for (int64_t first = 0, end = 0; first < count; first = end) {
      const int64_t expert = choices[order[first]];
      while (end < count && choices[order[end]] == expert) ++end;
      matrix.multiply(
          call.team(),
          {x + first * depth, call.in<float>(2) + expert * matrix.size(), y + first * width},
          end - first, rounds, call.scratch(scratch));
    }
    call.team().for_ranges(count, static_cast<double>(width) / 4, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) std::copy_n(y + i * width, width, call.out<float>() + order[i] * width);
    });
  };
}

Launch packed_look_up(Setup& s, const Simd& simd) {
  return [matrix = packed_matrix_of(simd, s.node), count = s.size()](const Call& call) {
    const int64_t rows = matrix.columns;
    call.team().for_ranges(count, static_cast<double>(8 * matrix.depth),
                           [&](int64_t i, int64_t end) {
                             for (; i < end; ++i) {
                               const int64_t index = call.in<int64_t>(0)[i];
                               require(index >= -rows && index < rows,
                                       "expected each index to be below {}, got {}", rows, index);
                               matrix.read_column(call.in<float>(1), (index + rows) % rows,
                                                  call.out<float>() + i * matrix.depth);
                             }
                           });
  };
}

}  // namespace

void add_stored_weights(KernelTable& table) {
  table.add(kExpertLinear, any_type, expert_linear);
  table.add(kPackedLookUp, any_type, packed_look_up);
}

}  // namespace onward::cpu
