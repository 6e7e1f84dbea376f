// Softmax and norms over the last axes, in float32. Other forms run through their decompositions.

#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// Returns how many axes there are from the node's `axis` on, if that is known.
std::optional<int64_t> trailing_axes(const Node& node) {
  const int64_t axis = node.integer("axis");
  if (axis < 0) return -std::max(axis, -kMaxRank);
  const int64_t rank = node.input(0)->rank();
  return rank > axis ? std::optional(rank - axis) : std::nullopt;
}

/// Calls `body(call, x, y, rows)` on ranges of the rows, each `length` long.
template <class Body>
Launch normalize_rows(Setup& s, int64_t length, double cycles_per_element, Body body) {
  s.allow_in_place(0);
  return [=, rows = s.size() / length](const Call& call) {
    call.team().for_ranges(rows, 50 + cycles_per_element * static_cast<double>(length),
                           [&](int64_t begin, int64_t end) {
                             body(call, call.in<float>(0) + begin * length,
                                  call.out<float>() + begin * length, end - begin);
                           });
  };
}

bool is_row_softmax(const Node& node) { return float32_only(node) && trailing_axes(node) == 1; }

Launch softmax(Setup& s, const Simd& simd) {
  const int64_t length = s.shape().back();
  const bool logarithm = s.node.is("LogSoftmax");
  return normalize_rows(s, length, 1,
                        [=, &simd](const Call&, const float* x, float* y, int64_t rows) {
                          simd.softmax(x, y, rows, length, logarithm);
                        });
}

/// Returns whether the scale and the bias are sure to have one number for each element of a row.
bool is_row_norm(const Node& node) {
  const auto axes = trailing_axes(node);
  if (!axes || node.outputs().size() != 1) return false;
  const Value& x = *node.input(0);
  if (x.rank() >= 0 && x.rank() < *axes) return false;
  return std::ranges::all_of(node.inputs(), [&](const Value* input) {
    if (input->dtype() != DType::kFloat32) return false;
    if (input == &x) return input != node.input(1) && input != node.input(2);
    bool covers = input->rank() == *axes;
    for (int64_t i = -*axes; covers && i < 0; ++i) {
      covers = input->dim(i) == x.dim(i) || differ(input->dim(i), 1);
    }
    return covers;
  });
}

Launch norm(Setup& s, const Simd& simd) {
  const simd::Norm fixed = {s.size(1), nullptr, nullptr, s.node.real("epsilon"),
                            s.node.is("LayerNormalization")};
  return normalize_rows(s, fixed.length, 0.4,
                        [fixed, &simd](const Call& call, const float* x, float* y, int64_t rows) {
                          simd::Norm bound = fixed;
                          bound.scale = call.in<float>(1);
                          bound.bias = call.in<float>(2);
                          simd.normalize(bound, x, y, rows);
                        });
}

}  // namespace

void add_normalization(KernelTable& table) {
  table.add("Softmax", is_row_softmax, softmax);
  table.add("LogSoftmax", is_row_softmax, softmax);
  table.add("LayerNormalization", is_row_norm, norm);
  table.add("RMSNormalization", is_row_norm, norm);
}

}  // namespace onward::cpu
