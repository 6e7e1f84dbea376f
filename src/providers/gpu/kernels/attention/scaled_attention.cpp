#include "providers/gpu/kernels/attention/scaled_attention.h"

#include <cctype>

#include "ops/attention/attention.h"
#include "providers/common/folded_transposes.h"
#include "providers/gpu/kernels/random/dropout.h"

namespace onward::gpu {

Task& with_layout(Task& task, const Setup& s, std::string_view array, const Shape& shape,
                  const Ints& order, std::string_view head) {
  const Ints strides = permute(broadcast_strides(shape, 4), order);
  const bool is_wide = size_of(s.dtype()) == 2 && strides[3] == 1 && order[3] == 3 &&
                       product(shape) > 0 && shape.back() % 8 == 0;
  std::string macro(array);
  std::ranges::transform(macro, macro.begin(), [](char c) { return std::toupper(c); });
  return task.indices(text("{}_strides", array), strides)
      .define(macro + "_IS_WIDE", is_wide ? 1 : 0)
      .define(macro + "_AT(row, column)",
              text("(entry * {0}_strides[0] + {1} * {0}_strides[1] + (row) * {0}_strides[2] + "
                   "(column) * {2})",
                   array, head, is_wide ? "1" : text("{}_strides[3]", array)));
}

Task with_operands(Task task, const Setup& s, const AxisOrders& orders, const Array& y,
                   const Shape& y_shape, size_t bias) {
  const std::array names = {"q", "k", "v"};
  for (size_t i = 0; i < names.size(); ++i) {
    with_layout(task.reads(names[i], input(s, i)), s, names[i], s.shape(i), orders[i],
                i > 0 ? "key_head" : "head");
  }
  if (s.has(bias)) with_layout(task.reads("bias", input(s, bias)), s, "bias", s.shape(bias));
  return with_layout(task.writes("y", y), s, "y", y_shape, orders[3])
      .real("scale", s.node.real("scale"))
      .define("OWN_QUERIES", "queries")
      .define("ZEROES_NAN", s.node.flag("zero_nan_rows") ? 1 : 0);
}

ScaledAttention::ScaledAttention(const Setup& s, Shape y_shape)
    : s_(s), y_shape_(std::move(y_shape)) {
  for (size_t i = 0; i < 4; ++i) orders_[i] = folded_permutation(s.node, i, 4);
  orders_[3] = inverse_permutation(orders_[3]);
  const Shape y = permute(y_shape_, orders_[3]);
  sizes_ = {y[0], y[1], y[2], s.shape(2)[orders_[2][2]], s.shape()[orders_[0][3]], y[3], s.has(3)};
}

Task ScaledAttention::start(Task task, const Array& y) const {
  task = with_operands(std::move(task), s_, orders_, y, y_shape_, 3);
  if (s_.has(4)) with_layout(task.reads("kept", input(s_, 4)), s_, "kept", s_.shape(4));
  const bool drops = s_.has(ops::kAttentionKeyInput);
  if (drops) with_dropout(task, input(s_, ops::kAttentionKeyInput), s_.node.real("dropout"));
  return task.define("PREPARE_ENTRY", "const idx key_head = head;")
      .define("FIRST_KEY(query)", "0")
      .define("END_KEY(query)", "keys")
      .define("SCORE(sum, query, at, bias)",
              s_.has(4) ? "(kept(KEPT_AT(query, at)) ? fma(sum, scale, bias) : bias)"
                        : "fma(sum, scale, bias)")
      .define(
          "WEIGHT(power, query, at)",
          drops ? "DROPPED(power, (((u32)entry * heads + head) * queries + (query)) * keys + (at))"
                : "(power)")
      .define("SINK", "MINUS_INFINITY");
}

}  // namespace onward::gpu
