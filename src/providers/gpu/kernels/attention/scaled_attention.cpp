#include "providers/gpu/kernels/attention/scaled_attention.h"

#include "ops/attention/attention.h"
#include "providers/common/folded_transposes.h"
#include "providers/gpu/kernels/attention/library_attention.h"
#include "providers/gpu/kernels/libraries.h"
#include "providers/gpu/kernels/random/dropout.h"
#include "providers/gpu/lowering/private_ops.h"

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

Launch ScaledAttention::by_library_or(FunctionRef<Launch()> own) const {
  if (s_.has(4))
    return fall_back(gpu_, {"a library's attention takes no choice of scores to keep"}, own());
  const bool is_gradient = s_.node.is(kAttentionGradient);
  const Array y = is_gradient ? input(s_, ops::kAttentionDyInput) : output(s_);
  const auto strided = [](const Shape& shape, const Ints& order) {
    return Strided{permute(shape, order), permute(strides_of(shape), order)};
  };
  LibraryAttention work = {{s_.dtype(), strided(s_.shape(0), orders_[0]),
                            strided(s_.shape(1), orders_[1]), strided(s_.shape(2), orders_[2]),
                            strided(y_shape_, orders_[3]), std::nullopt, s_.node.real("scale"),
                            s_.has(ops::kAttentionKeyInput) ? s_.node.real("dropout") : 0,
                            is_gradient}};
  if (s_.has(3)) {
    Shape shape = s_.shape(3);
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    work.problem.bias = dense(shape);
  }
  work.operands = {input(s_), input(s_, 1), input(s_, 2), y, {}, input_if_given(s_, 3), {}};
  if (is_gradient)
    work.operands.insert(work.operands.end(), {y, output(s_, 0), output(s_, 1), output(s_, 2)});
  const auto is_fixed = [&](size_t i, size_t axis) {
    return s_.node.input(i)->dim(orders_[i][axis]).is_constant();
  };
  work.is_in_place = (is_fixed(0, 0) || is_batch_bucket(sizes_.batch)) &&
                     (is_fixed(0, 2) || is_length_bucket(sizes_.queries)) &&
                     (is_fixed(1, 2) || is_length_bucket(sizes_.keys));
  work.zeroes_nan = s_.node.flag("zero_nan_rows");
  work.may_mask_rows = s_.has(3) || work.zeroes_nan;
  return or_own(gpu_,
                attend_by_library(s_, gpu_, work,
                                  [&](const char* name) { return start(gpu_.task(name), y); }),
                own);
}

}  // namespace onward::gpu
