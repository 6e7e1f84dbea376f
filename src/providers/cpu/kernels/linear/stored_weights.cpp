// What reads a packed matrix other than as a plain product does: the experts of a mixture,
// gradients, and embeddings.

#include "providers/cpu/compute/quantized/repacked_gemm.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/private_ops.h"
#include "providers/cpu/lowering/stored_packing.h"

namespace onward::cpu {
namespace {

/// The rows are sorted by their experts, so that each expert's weights are read once, and only if
/// a token has chosen it.
Launch expert_linear(Setup& s, const Simd& simd) {
  static constexpr int64_t kRows = simd::kMaxBlockRows;
  const PackedMatrix matrix = packed_matrix_of(simd, s.node);
  const int64_t count = s.size(1);
  const int64_t choices_per_row = s.shape(1)[1] / s.shape()[1];
  const bool is_backward = s.node.flag("backward");
  const int64_t depth = s.shape().back();
  const int64_t width = s.out_shape().back();
  const auto backward = [=](int64_t rows) {
    return RepackedGemm(matrix, rows, true, Words::kFloat32, 1);
  };
  const size_t sorted_x = s.reserve(count * depth * sizeof(float));
  const size_t sorted_y = s.reserve(count * width * sizeof(float));
  const int64_t most = std::min(count, kRows);
  const auto scratch_bytes = static_cast<size_t>(
      round_up(static_cast<int64_t>(is_backward ? backward(most).scratch_bytes()
                                                : matrix.scratch_bytes(most, 1)),
               Device::kAlignment));
  const size_t scratch = s.reserve(s.threads() * scratch_bytes);
  return [=, experts = s.node.integer("experts"),
          rounds = s.node.flag("rounds_input")](const Call& call) {
    const auto* choices = call.in<int64_t>(1);
    Ints order = iota(0, count);
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return choices[i]; });
    require(choices[order.front()] >= 0 && choices[order.back()] < experts,
            "expected each choice to be one of the {} experts", experts);
    auto* x = call.scratch<float>(sorted_x);
    auto* y = call.scratch<float>(sorted_y);
    call.team().for_ranges(count, static_cast<double>(depth) / 4, [&](int64_t i, int64_t end) {
      for (; i < end; ++i)
        std::copy_n(call.in<float>(0) + order[i] / choices_per_row * depth, depth, x + i * depth);
    });
    Ints starts;
    for (int64_t i = 0; i < count; ++i) {
      if (i == 0 || choices[order[i]] != choices[order[i - 1]] || i - starts.back() == kRows)
        starts.push_back(i);
    }
    const int64_t groups = std::ssize(starts);
    starts.push_back(count);
    const auto multiply = [&](Team& team, int64_t group, int member) {
      const int64_t first = starts[group];
      const float* weights = call.in<float>(2) + choices[order[first]] * matrix.size();
      const GemmOperands operands = {x + first * depth, weights, y + first * width};
      const int64_t rows = starts[group + 1] - first;
      std::byte* own = call.scratch(scratch + member * scratch_bytes);
      is_backward ? backward(rows).run(team, operands, own)
                  : matrix.multiply(team, operands, rows, rounds, own);
    };
    // Threads that take whole experts need not wait for each other. Those left over are shared.
    const int64_t apart = is_backward ? groups : groups - groups % call.team().size();
    call.team().for_each(apart, [&](int64_t group, int member) {
      Team alone(1);
      multiply(alone, group, member);
    });
    for (int64_t group = apart; group < groups; ++group) multiply(call.team(), group, 0);
    call.team().for_ranges(count, static_cast<double>(width) / 4, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) std::copy_n(y + i * width, width, call.out<float>() + order[i] * width);
    });
  };
}

Launch repacked_linear(Setup& s, const Simd& simd) {
  const RepackedGemm gemm(packed_matrix_of(simd, s.node), s.size() / s.shape().back(),
                          s.node.flag("backward"), words_of(s.node), s.threads());
  return [gemm, scratch = s.reserve(gemm.scratch_bytes())](const Call& call) {
    gemm.run(call.team(), {call.in<float>(0), call.in<float>(2), call.out<float>()},
             call.scratch(scratch));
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
  table.add(kRepackedLinear, any_type, repacked_linear);
  table.add(kPackedLookUp, any_type, packed_look_up);
}

}  // namespace onward::cpu
