// LpPool and GlobalLpPool, as macros over sums.

#include "ops/families.h"

namespace onward::ops {
namespace {

/// Returns the p-norm of what `sum` adds up.
Expr lp_norm(const Node& node, Expr x, FunctionRef<Expr(Expr)> sum) {
  const int64_t p = node.integer("p");
  require(p > 0, "expected a positive 'p', got {}", p);
  const Expr wide = widened(x);
  if (p == 1) return sum(wide.then("Abs")).cast(x->dtype());
  if (p == 2) return sum(wide * wide).then("Sqrt").cast(x->dtype());
  const auto power = static_cast<double>(p);
  const Expr total = sum(wide.then("Abs").with("Pow", wide.like(power)));
  return total.with("Pow", wide.like(1 / power)).cast(x->dtype());
}

/// Returns the sum of each window, as an average whose divisor is always the kernel's size.
Expr window_sums(const Node& node, Expr x) {
  Builder& b = x.builder();
  Attributes attributes = node.attributes();
  std::erase_if(attributes, [](const Attribute& attribute) { return attribute.name == "p"; });
  attributes.emplace_back("count_include_pad", 1);
  const Ints& kernel = node.ints("kernel_shape");
  const Expr means = b.op("AveragePool", {x}, attributes);
  const auto taps = static_cast<double>(element_count(kernel));
  const std::string& padding = node.string("auto_pad");
  if (!node.flag("ceil_mode") || (padding != "NOTSET" && !padding.empty())) return means * taps;

  // A window that overhangs the padding would have a smaller divisor, so the image gets more zeros,
  // and `means` gives only the shape.
  const int64_t rank = std::ssize(kernel);
  const Expr axes = b.ints(iota(2, rank + 2));
  const Expr zeros = b.ints(Ints(rank, 0));
  const Expr extra = node.ints("strides").empty() ? zeros : b.ints(node.ints("strides")) - 1;
  const Expr padded = b.op("Pad", {x, b.concat({zeros, extra}), nullptr, axes});
  set_attribute(attributes, {"ceil_mode", 0});
  const Expr all = b.op("AveragePool", {padded}, std::move(attributes));
  return b.op("Slice", {all, zeros, means.dims(2), axes}) * taps;
}

Values lp_pool(Builder& b, const Node& node) {
  return {lp_norm(node, b(node.input(0)), [&](Expr x) { return window_sums(node, x); })};
}

Values global_lp_pool(Builder& b, const Node& node) {
  return {
      lp_norm(node, b(node.input(0)), [](Expr x) { return reduce_from_axis(x, "ReduceSum", 2); })};
}

}  // namespace

void define_lp_pool(OpRegistry& ops) {
  add_macro(ops, "LpPool", "T:float -> T",
            {{"auto_pad", "NOTSET"},
             {"ceil_mode", 0},
             "dilations",
             "kernel_shape",
             {"p", 2},
             "pads",
             "strides"},
            lp_pool);
  add_macro(ops, "GlobalLpPool", "T:float -> T", {{"p", 2}}, global_lp_pool);
}

}  // namespace onward::ops
