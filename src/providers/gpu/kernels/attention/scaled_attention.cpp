#include "providers/gpu/kernels/attention/scaled_attention.h"

#include "ops/attention/attention.h"
#include "providers/common/folded_transposes.h"
#include "providers/gpu/kernels/libraries.h"
#include "providers/gpu/kernels/random/dropout.h"

namespace onward::gpu {
namespace {

constexpr std::string_view kAt = R"(
#define OFFSET_IN(x, head, row, column) \
  (entry * x##_strides[0] + (head) * x##_strides[1] + (row) * x##_strides[2] + (column) * x##_strides[3])
#define AT(x, head, row, column) x(OFFSET_IN(x, head, row, column))
#define Q(query, d) AT(q, head, query, d)
#define K(at, d) AT(k, head / shared_heads, at, d)
#define V(at, d) AT(v, head / shared_heads, at, d)
#define STORE(query, d, value) set_y(OFFSET_IN(y, head, query, d), value)
)";

}  // namespace

Task with_operands(Task task, const Setup& s, const AxisOrders& orders, const Array& y,
                   const Shape& y_shape, int64_t shared_heads) {
  const std::array names = {"q", "k", "v"};
  for (size_t i = 0; i < names.size(); ++i) {
    task.reads(names[i], input(s, i))
        .indices(text("{}_strides", names[i]),
                 permute(broadcast_strides(s.shape(i), 4), orders[i]));
  }
  return task.writes("y", y)
      .indices("y_strides", permute(strides_of(y_shape), orders[3]))
      .index("shared_heads", shared_heads)
      .real("scale", s.node.real("scale"))
      .include(kAt);
}

std::string by_score(Task& task, const Setup& s, size_t i, const char* name,
                     const char* otherwise) {
  if (!s.has(i)) return otherwise;
  task.reads(name, input(s, i)).indices(text("{}_strides", name), broadcast_strides(s.shape(i), 4));
  return text("AT({}, head, query, at)", name);
}

ScaledAttention::ScaledAttention(Setup& s, const Gpu& gpu, Shape y_shape)
    : s_(s), gpu_(gpu), y_shape_(std::move(y_shape)) {
  for (size_t i = 0; i < 4; ++i) orders_[i] = folded_permutation(s.node, i, 4);
  orders_[3] = inverse_permutation(orders_[3]);
  const Shape y = permute(y_shape_, orders_[3]);
  sizes_ = {y[0], y[1], y[2], s.shape(2)[orders_[2][2]], s.shape()[orders_[0][3]], y[3]};
}

Task ScaledAttention::start(Task task, const Array& y) const {
  task = with_operands(std::move(task), s_, orders_, y, y_shape_, 1);
  const std::string bias = by_score(task, s_, 3, "bias", "0");
  task.define("KEPT(query, at)", by_score(task, s_, 4, "kept", "1"));
  const bool drops = s_.has(ops::kAttentionKeyInput);
  if (drops) with_dropout(task, input(s_, ops::kAttentionKeyInput), s_.node.real("dropout"));
  return task.define("PREPARE_ENTRY", "")
      .define("FIRST_KEY(query)", "0")
      .define("END_KEY(query)", "keys")
      .define("SCORE(sum, query, at)", text("((KEPT(query, at) ? (sum) * scale : 0) + {})", bias))
      .define(
          "WEIGHT(power, query, at)",
          drops ? "DROPPED(power, (((u32)entry * heads + head) * queries + (query)) * keys + (at))"
                : "(power)")
      .define("SINK", "MINUS_INFINITY")
      .define("ZEROES_NAN", s_.node.flag("zero_nan_rows") ? 1 : 0);
}

Offer ScaledAttention::offer(bool is_gradient) const {
  if (s_.has(4)) return Refusal{"a library's attention takes no choice of scores to keep"};
  if (sizes_.keys == 0 || sizes_.depth == 0 || product(y_shape_) == 0)
    return Refusal{"an operand is empty"};
  const auto strided = [](const Shape& shape, const Ints& order) {
    return Strided{permute(shape, order), permute(strides_of(shape), order)};
  };
  Attention problem = {s_.dtype(),
                       strided(s_.shape(0), orders_[0]),
                       strided(s_.shape(1), orders_[1]),
                       strided(s_.shape(2), orders_[2]),
                       strided(y_shape_, orders_[3]),
                       std::nullopt,
                       s_.node.real("scale"),
                       s_.has(ops::kAttentionKeyInput) ? s_.node.real("dropout") : 0,
                       is_gradient};
  if (s_.has(3)) {
    Shape shape = s_.shape(3);
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    problem.bias = strided(shape, iota(0, 4));
  }
  return ask_library(gpu_, problem);
}

Launch ScaledAttention::run_forward(Routine routine, const Array& y,
                                    std::vector<Array>& operands) const {
  const int64_t rows = sizes_.batch * sizes_.heads * sizes_.queries;
  const Array statistics = scratch(s_, DType::kFloat32, rows);
  operands = {input(s_), input(s_, 1), input(s_, 2), y, statistics, input_if_given(s_, 3), Array()};
  std::vector<Launch> launches;
  // The mask is ours, so that a seed drops the same weights on every device.
  if (s_.has(ops::kAttentionKeyInput)) {
    const Array& mask = operands[Attention::kMask] = scratch(s_, s_.dtype(), rows * sizes_.keys);
    Task task = gpu_.task("dropout_mask").writes("y", mask);
    launches.emplace_back(
        with_dropout(task, input(s_, ops::kAttentionKeyInput), s_.node.real("dropout"))
            .for_each(mask.size, "set_y(i, DROPPED(1.0f, (u32)i) != 0);"));
  }
  launches.push_back(run_routine(s_, gpu_, std::move(routine), operands));
  if (s_.has(3) || s_.node.flag("zero_nan_rows"))
    launches.emplace_back(
        redo_masked_rows(start(gpu_.task("redo_masked_rows"), y), sizes_, statistics));
  return in_order(std::move(launches));
}

}  // namespace onward::gpu
