// The operators of ai.onnx.ml that prepare numeric features, as formulas.

#include <cmath>

#include "ops/families.h"
#include "ops/ml/ml.h"

namespace onward::ops {
namespace {

/// Returns a constant with one number for each feature of `x`, or one for them all.
Expr per_feature(Expr x, const Tensor& numbers, std::string_view name) {
  Builder& b = x.builder();
  if (numbers.size() == 1) return b.constant(numbers.cast(x->dtype()).reshaped({}));
  require(numbers.size() > 0, "the attribute '{}' is required, but missing", name);
  const Dim features = x->dim(-1);
  require(!differ(features, numbers.size()), "expected '{}' to have 1 or {} numbers, got {}", name,
          features, numbers.size());
  const Expr vector = b.constant(numbers.cast(x->dtype()));
  // The Reshape fails where broadcasting would quietly stretch a single feature.
  return features.is_constant() ? vector : vector.reshape_to(x.dim(-1));
}

Values array_feature_extractor(Builder& b, const Node& node) {
  return {as_rows(gather(b(node.input(0)), b(node.input(1)).reshape({-1}), -1))};
}

Values binarizer(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr real = is_float(x->dtype()) ? widened(x) : x.cast(DType::kFloat64);
  return {real.with("Greater", real.like(node.real("threshold"))).cast(x->dtype())};
}

Values feature_vectorizer(Builder& b, const Node& node) {
  const Ints& widths = node.ints("inputdimensions");
  require(widths.size() == node.inputs().size(),
          "expected 'inputdimensions' to have an entry for each of the {} inputs, got {}",
          node.inputs().size(), widths.size());
  Values parts;
  parts.reserve(widths.size());
  for (size_t i = 0; i < widths.size(); ++i) {
    require(widths[i] >= 0, "expected 'inputdimensions' not to be negative, got {}", widths);
    Expr part = as_rows(b(node.input(i)).cast(DType::kFloat32)).then("Flatten");
    if (part->dim(1) != widths[i]) {
      part = part.slice(1, 0, widths[i]);
      part = part.with("Pad", b.concat({b.ints({0, 0, 0}), b.ints({widths[i]}) - part.dim(1)}));
    }
    parts.push_back(part);
  }
  return {b.concat(parts, 1)};
}

Values imputer(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  if (!is_float(x->dtype())) {
    const Expr missing =
        x.cast(DType::kInt64).with("Equal", b.integer(node.integer("replaced_value_int64")));
    const Tensor values = Tensor::of(node.ints("imputed_value_int64s"));
    return {b.where(missing, per_feature(x, values, "imputed_value_int64s"), x)};
  }
  const float replaced = node.real("replaced_value_float");
  const Expr values =
      per_feature(x, Tensor::of(node.floats("imputed_value_floats")), "imputed_value_floats");
  // Only NaN differs from itself, and unlike IsNaN a comparison fuses with the choice.
  return {std::isnan(replaced) ? b.where(x.with("Equal", x), x, values)
                               : b.where(x.with("Equal", x.like(replaced)), values, x)};
}

Values normalizer(Builder& b, const Node& node) {
  constexpr std::array kReductions = {"ReduceMax", "ReduceL1", "ReduceL2"};
  const Expr x = widened(b(node.input(0)));
  require(x->rank() <= 2, "expected the input to have rank 1 or 2, got {}", x->rank());
  const Expr norm = x.reduce(kReductions[node.choice("norm", {"MAX", "L1", "L2"})], {-1});
  const Expr divisor = b.where(norm.with("Equal", norm.like(0)), norm.like(1), norm);
  return {(x / divisor).cast(DType::kFloat32)};
}

Values scaler(Builder& b, const Node& node) {
  Expr x = widened(b(node.input(0)));
  for (const auto& [op, name] : {std::pair("Sub", "offset"), std::pair("Mul", "scale")}) {
    const Floats& numbers = node.floats(name);
    if (!numbers.empty()) x = x.with(op, per_feature(x, Tensor::of(numbers), name));
  }
  return {x.cast(DType::kFloat32)};
}

}  // namespace

void define_ml_features(OpRegistry& ops) {
  add_macro(ops, "ai.onnx.ml.ArrayFeatureExtractor", "T, int64 -> T", {}, array_feature_extractor);
  add_macro(ops, "ai.onnx.ml.Binarizer", "T:number -> T", {{"threshold", 0.0}}, binarizer);
  add_macro(ops, "ai.onnx.ml.FeatureVectorizer", "number... -> float32", {"inputdimensions"},
            feature_vectorizer);
  add_macro(ops, "ai.onnx.ml.Imputer", "T:number -> T",
            {"imputed_value_floats",
             "imputed_value_int64s",
             {"replaced_value_float", 0.0},
             {"replaced_value_int64", 0}},
            imputer);
  add_macro(ops, "ai.onnx.ml.Normalizer", "number -> float32", {{"norm", "MAX"}}, normalizer);
  add_macro(ops, "ai.onnx.ml.Scaler", "number -> float32", {"offset", "scale"}, scaler);
}

}  // namespace onward::ops
