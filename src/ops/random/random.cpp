// Random operators. All draw through RandomUniformLike and RandomNormalLike.

#include "ops/families.h"
#include "ops/random/dropout.h"

namespace onward::ops {
namespace {

DType result_dtype(const Node& node, DType otherwise) {
  return node.has("dtype") ? node.dtype("dtype") : otherwise;
}

/// Draws uniformly from [0, 1), in float64, with the shape of `like` and the node's seed.
Expr uniform_like(const Node& node, Expr like) {
  Attributes attributes = {{"dtype", DType::kFloat64}};
  if (node.has("seed")) {
    attributes.emplace_back(
        "seed", node.is("Dropout") ? static_cast<float>(node.integer("seed")) : node.real("seed"));
  }
  return like.then("RandomUniformLike", std::move(attributes));
}

Values bernoulli(Builder& b, const Node& node) {
  const Expr p = b(node.input(0));
  return {uniform_like(node, p)
              .with("Less", p.cast(DType::kFloat64))
              .cast(result_dtype(node, p->dtype()))};
}

/// A sample's class is the number of classes whose cumulative share lies below its draw.
Values multinomial(Builder& b, const Node& node) {
  const Expr logits = with_rank(b(node.input(0)), 2).cast(DType::kFloat64);
  const Expr shares = logits.then("Softmax").with("CumSum", b.integer(1)).unsqueeze({1});
  const Expr shape =
      filled(b, DType::kBool, 0, {logits.dim(0), b.ints({node.integer("sample_size"), 1})});
  const Expr draws = uniform_like(node, shape) * shares.slice(2, -1, INT64_MAX);
  return {
      shares.with("LessOrEqual", draws).cast(node.dtype("dtype")).reduce("ReduceSum", {2}, false)};
}

Values dropout(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  Value* training = node.input(2);
  if (training == nullptr || training->scalar() == 0.0)
    return {x, filled(b, DType::kBool, 1, {x.dims()})};
  const Expr given =
      node.input(1) != nullptr ? b(node.input(1)).reshape({}) : b.scalar(DType::kFloat64, 0.5);
  const Expr ratio = given.cast(DType::kFloat64) * b(training).reshape({}).cast(DType::kFloat64);
  const Expr kept = uniform_like(node, x).with("GreaterOrEqual", ratio);
  return {b.where(kept, x / (1 - ratio).cast(x->dtype()), x.like(0)), kept};
}

/// `name` takes its shape from an attribute, and `name`Like from an input.
void define_distribution(OpRegistry& ops, const std::string& name, Attributes attributes) {
  attributes.insert(attributes.end(), {"dtype", "seed"});
  ops.add({.name = name + "Like",
           .signature = "any -> *",
           .attributes = attributes,
           .traits = kEffect,
           .types =
               [](Inference& c) {
                 const DType dtype = c.out().type.dtype = result_dtype(c.node, c.dtype(0));
                 require(is_float(dtype), "expected 'dtype' to be a floating-point type, got {}",
                         dtype);
               },
           .shapes = same_shape});
  attributes.emplace_back("shape");
  add_macro(ops, name.c_str(), "-> *", attributes, [name](Builder& b, const Node& node) -> Values {
    Attributes passed = node.attributes();
    std::erase_if(passed, [](const Attribute& attribute) { return attribute.name == "shape"; });
    set_attribute(passed, {"dtype", result_dtype(node, DType::kFloat32)});
    return {filled(b, DType::kBool, 0, {b.ints(node.ints("shape"))}).then(name + "Like", passed)};
  });
}

Values keyed_dropout(Builder& b, const Node& node) {
  using namespace dropout_hash;
  const Expr x = b(node.input(0));
  const double ratio = node.real("ratio");
  const auto key = [&](int64_t i) { return gather(b(node.input(1)), b.integer(i)); };
  const auto folded = [&](Expr h, int bits) {
    return h.with("BitwiseXor", b.op("BitShift", {h, h.like(bits)}, {{"direction", "RIGHT"}}));
  };
  Expr h = (positions(x.then("Size")).cast(DType::kUInt32) + key(0)) * kFirst;
  h = folded(folded(h, 16).with("BitwiseXor", key(1)) * kSecond, 15) * kThird;
  const Expr kept = h.with("GreaterOrEqual", h.like(ratio * 0x1p32)).reshape_to(x.dims());
  return {b.where(kept, x * (1 / (1 - ratio)), x.like(0))};
}

}  // namespace

void define_random(OpRegistry& ops) {
  define_distribution(ops, "RandomUniform", {{"low", 0.0F}, {"high", 1.0F}});
  define_distribution(ops, "RandomNormal", {{"mean", 0.0F}, {"scale", 1.0F}});
  add_macro(ops, "Bernoulli", "float -> *", {"dtype", "seed"}, bernoulli);
  add_macro(ops, "Multinomial", "float -> *",
            {{"dtype", DType::kInt32}, {"sample_size", 1}, "seed"}, multinomial);
  ops.add({.name = "Dropout",
           .since = 12,
           .signature = "T:float, float?, bool? -> T, bool",
           .attributes = {"seed"},
           .traits = kEffect,
           .shapes =
               [](Inference& c) {
                 same_shape(c);
                 c.set_shape(c.shape(0), 1);
               },
           .decompose = dropout});
  ops.add(
      {.name = kRandomKey, .signature = "-> uint32", .traits = kEffect, .shapes = [](Inference& c) {
         c.set_shape({2});
       }});
  ops.add({.name = kKeyedDropout,
           .signature = "T:float, uint32 -> T",
           .attributes = {"ratio"},
           .shapes = same_shape,
           .decompose = keyed_dropout});
}

}  // namespace onward::ops
