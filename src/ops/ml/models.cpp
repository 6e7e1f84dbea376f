// The models of ai.onnx.ml: linear ones, support vector machines and tree ensembles.
//
// Kernels compute raw scores alone. Transforms, labels and the conventions for two classes are
// formulas here. Where ONNX leaves those open they are onnxruntime's, which exporters test against.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/families.h"
#include "ops/ml/ml.h"

namespace onward::ops {
namespace {

constexpr const char* kTreeRegressor = "ai.onnx.ml.TreeEnsembleRegressor";

/// The transforms are numbered as in TreeEnsemble.
enum class Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

Transform transform_of(const Node& node) {
  if (!node.is("ai.onnx.ml.TreeEnsemble")) {
    return static_cast<Transform>(
        node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
  }
  const int64_t code = node.integer("post_transform");
  require(code >= 0 && code <= 4, "expected 'post_transform' to be from 0 to 4, got {}", code);
  return static_cast<Transform>(code);
}

/// Uses Winitzki's approximation of the inverse error function, as ONNX's reference and onnxruntime
/// do.
Expr probit(Expr p) {
  constexpr double kA = 0.147;
  const Expr x = p * 2 - 1;
  const Expr log = ((1 - x) * (1 + x)).then("Log");
  const Expr middle = log * 0.5 + 2 / (std::numbers::pi * kA);
  const Expr root = ((middle * middle - log / kA).then("Sqrt") - middle).then("Relu").then("Sqrt");
  return x.then("Sign") * root * std::numbers::sqrt2;
}

/// A score of zero takes no share.
Expr softmax_zero(Expr scores) {
  Builder& b = scores.builder();
  const Expr is_zero = scores.then("Abs").with("LessOrEqual", scores.like(1e-7));
  return b.where(is_zero, scores.like(-INFINITY), scores).then("Softmax");
}

Expr transformed(Expr scores, Transform transform) {
  switch (transform) {
    case Transform::kSoftmax:
      return scores.then("Softmax");
    case Transform::kLogistic:
      return scores.then("Sigmoid");
    case Transform::kSoftmaxZero:
      return softmax_zero(scores);
    case Transform::kProbit:
      return probit(scores);
    default:
      return scores;
  }
}

/// onnxruntime leaves a model's only score alone, unless the transform is the probit.
Expr transformed(Expr scores, int64_t count, Transform transform) {
  return count > 1 || transform == Transform::kProbit ? transformed(scores, transform) : scores;
}

/// Returns the scores of two classes from the second's alone, which is either a probability or a
/// margin.
Expr both_classes(Expr score, bool is_probability, Transform transform) {
  Builder& b = score.builder();
  const bool is_logistic = transform == Transform::kLogistic;
  const Expr other = is_probability && !is_logistic ? 1 - score : score.then("Neg");
  const Expr pair = b.concat({other, score}, 1);
  return is_logistic || transform == Transform::kProbit ? transformed(pair, transform) : pair;
}

Expr best_label(Expr scores, const Tensor& labels) {
  return gather(scores.builder().constant(labels),
                scores.then("ArgMax", {{"axis", 1}, {"keepdims", 0}}));
}

Expr label_above(Expr score, double threshold, const Tensor& labels) {
  const Expr is_above = score.with("Greater", score.like(threshold));
  return gather(score.builder().constant(labels), is_above.cast(DType::kInt64).squeeze({1}));
}

/// Returns the same node with no transform.
Values untransformed(Builder& b, const Node& node) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes, [](const Attribute& each) { return each.name == "post_transform"; });
  return b.node(node.op().name, node.inputs(), std::move(attributes), node.outputs().size());
}

/// A vector is one row.
Dim row_count(const Inference& c) {
  require(c.rank(0) == 1 || c.rank(0) == 2, "expected the input to have rank 1 or 2, got shape {}",
          c.shape(0));
  return c.rank(0) == 1 ? Dim(1) : c.shape(0)[0];
}

Dim rows_if_known(const Inference& c) { return c.in(0).shape ? row_count(c) : Dim::unknown(); }

Expr linear_scores(Builder& b, const Node& node, int64_t count) {
  const Floats& weights = node.floats("coefficients");
  const Floats& intercepts = node.floats("intercepts");
  require(count > 0 && !weights.empty() && weights.size() % count == 0,
          "expected 'coefficients' to have a row for each of {} scores, got {} numbers", count,
          weights.size());
  require(intercepts.empty() || std::ssize(intercepts) == count,
          "expected 'intercepts' to have {} numbers, got {}", count, intercepts.size());
  const Expr x = with_rank(as_rows(b(node.input(0)).cast(DType::kFloat32)), 2);
  Values inputs = {x, b.constant(Tensor::of(weights, {count, std::ssize(weights) / count}))};
  if (!intercepts.empty()) inputs.push_back(b.constant(Tensor::of(intercepts)));
  return b.op("Gemm", inputs, {{"transB", 1}});
}

Values linear_regressor(Builder& b, const Node& node) {
  const int64_t count = node.integer("targets");
  return {transformed(linear_scores(b, node, count), count, transform_of(node))};
}

Values linear_classifier(Builder& b, const Node& node) {
  const Tensor labels = class_labels(node);
  const int64_t intercepts = std::ssize(node.floats("intercepts"));
  const int64_t count = intercepts > 0 ? intercepts : labels.size();
  const Expr scores = linear_scores(b, node, count);
  if (count == 1 && labels.size() == 2) {
    return {label_above(scores, 0, labels), both_classes(scores, true, transform_of(node))};
  }
  require(count == labels.size(), "expected an intercept for each of the {} classes, got {}",
          labels.size(), count);
  return {best_label(scores, labels), transformed(scores, count, transform_of(node))};
}

/// Returns whether an SVMClassifier's scores are the margins of its pairs of classes, and not one
/// for each class.
bool gives_margins(const Node& node) {
  return !node.floats("support_vectors").empty() && node.floats("prob_a").empty();
}

int64_t class_count(const Node& node) {
  return std::max(std::ssize(node.strings("classlabels_strings")),
                  std::ssize(node.ints("classlabels_ints")));
}

void svm_classifier_shapes(Inference& c) {
  const int64_t classes = class_count(c.node);
  const Dim rows = rows_if_known(c);
  c.set_shape({rows}, 0);
  c.set_shape({rows, gives_margins(c.node) && classes > 2 ? classes * (classes - 1) / 2 : classes},
              1);
}

Values transformed_svm_classifier(Builder& b, const Node& node) {
  const Transform transform = transform_of(node);
  if (transform == Transform::kNone) return {};
  Values results = untransformed(b, node);
  if (results.size() < 2) return results;
  const Expr scores = b(results[1]);
  results[1] = gives_margins(node) && class_count(node) == 2
                   ? both_classes(scores.slice(1, 1, 2), true, transform)
                   : transformed(scores, class_count(node), transform);
  return results;
}

void tree_shapes(Inference& c) {
  transform_of(c.node);
  const int64_t targets = c.node.integer("n_targets");
  require(targets > 0 && targets <= INT32_MAX, "expected 'n_targets' to be from 1 to {}, got {}",
          INT32_MAX, targets);
  c.set_shape({rows_if_known(c), targets});
}

Values transformed_trees(Builder& b, const Node& node) {
  const Transform transform = transform_of(node);
  if (transform == Transform::kNone) return {};
  const Expr scores = b(untransformed(b, node)[0]);
  // TreeEnsemble is specified exactly, so it takes none of onnxruntime's conventions.
  return {node.is(kTreeRegressor) ? transformed(scores, node.integer("n_targets"), transform)
                                  : transformed(scores, transform)};
}

/// Runs a classifier's trees as a regressor's, with `ids` for its 'class_ids'.
Expr tree_sums(Builder& b, const Node& node, Ints ids, int64_t count,
               const std::vector<double>& base) {
  Attributes attributes = {{"n_targets", count}, {"target_ids", std::move(ids)}};
  for (const Attribute& attribute : node.attributes()) {
    const std::string& name = attribute.name;
    if (name.starts_with("nodes_")) attributes.push_back(attribute);
    if (name.starts_with("class_") && name != "class_ids") {
      attributes.emplace_back(attribute).name.replace(0, std::string_view("class").size(),
                                                      "target");
    }
  }
  if (!base.empty() && node.has("base_values_as_tensor")) {
    attributes.emplace_back("base_values_as_tensor", Tensor::of(base));
  } else if (!base.empty()) {
    attributes.emplace_back("base_values", Floats(base.begin(), base.end()));
  }
  return b.op(kTreeRegressor, node.inputs(), std::move(attributes));
}

/// This serves two classes whose leaves all vote for the same `id`. Their sum speaks for the second
/// class. It is a margin if a weight is negative, or if a transform is to make a probability of it.
/// Otherwise it is a probability already.
Values binary_tree_classifier(Builder& b, const Node& node, const Tensor& labels, int64_t id) {
  const Transform transform = transform_of(node);
  const std::vector<double> base = reals_of(node, "base_values");
  const double offset = id < std::ssize(base) ? base[id] : 0;
  const Expr score = tree_sums(b, node, Ints(node.ints("class_ids").size()), 1, {offset});
  const bool is_logistic = transform == Transform::kLogistic;
  const bool scores_both = id == 0 && (base.size() < 2 || is_logistic);
  const bool is_margin =
      is_logistic || (transform == Transform::kSoftmax && id == 1) ||
      std::ranges::any_of(reals_of(node, "class_weights"), [](double w) { return w < 0; });
  const Expr label = label_above(score, is_margin ? 0 : 0.5, labels);
  if (scores_both) return {label, both_classes(score, !is_margin, transform)};
  return {label, transformed(score.with("Pad", b.ints({0, id, 0, 1 - id})), transform)};
}

Values tree_classifier(Builder& b, const Node& node) {
  const Tensor labels = class_labels(node);
  const Ints& ids = node.ints("class_ids");
  std::vector<double> base = reals_of(node, "base_values");
  require(std::ssize(base) <= labels.size(), "expected at most {} base values, got {}",
          labels.size(), base.size());
  for (const int64_t id : {0, 1}) {
    if (labels.size() == 2 && std::ranges::count(ids, id) == std::ssize(ids)) {
      return binary_tree_classifier(b, node, labels, id);
    }
  }
  if (!base.empty()) base.resize(labels.size());
  const Expr scores = tree_sums(b, node, ids, labels.size(), base);
  return {best_label(scores, labels), transformed(scores, labels.size(), transform_of(node))};
}

Attributes with_tree_attributes(Attributes own) {
  own.insert(own.end(), {"nodes_treeids",
                         "nodes_nodeids",
                         "nodes_featureids",
                         "nodes_modes",
                         "nodes_values",
                         "nodes_values_as_tensor",
                         "nodes_truenodeids",
                         "nodes_falsenodeids",
                         "nodes_missing_value_tracks_true",
                         "nodes_hitrates",
                         "nodes_hitrates_as_tensor",
                         "base_values",
                         "base_values_as_tensor",
                         {"post_transform", "NONE"}});
  return own;
}

Attributes with_svm_attributes(Attributes own) {
  own.insert(own.end(), {"support_vectors",
                         "coefficients",
                         "rho",
                         "kernel_params",
                         {"kernel_type", "LINEAR"},
                         {"post_transform", "NONE"}});
  return own;
}

void define_trees(OpRegistry& ops) {
  add_macro(ops, "ai.onnx.ml.TreeEnsembleClassifier", "number -> *, float32",
            with_tree_attributes({"class_treeids", "class_nodeids", "class_ids", "class_weights",
                                  "class_weights_as_tensor", "classlabels_strings",
                                  "classlabels_int64s"}),
            tree_classifier);
  ops.add({.name = kTreeRegressor,
           .since = 3,
           .signature = "number -> float32",
           .attributes = with_tree_attributes({"target_treeids",
                                               "target_nodeids",
                                               "target_ids",
                                               "target_weights",
                                               "target_weights_as_tensor",
                                               "n_targets",
                                               {"aggregate_function", "SUM"}}),
           .traits = kAnyRank,
           .shapes = tree_shapes,
           .decompose = transformed_trees});
  ops.add({.name = "ai.onnx.ml.TreeEnsemble",
           .since = 5,
           .signature = "T:float -> T",
           .attributes = {"tree_roots",
                          "nodes_featureids",
                          "nodes_modes",
                          "nodes_splits",
                          "nodes_truenodeids",
                          "nodes_trueleafs",
                          "nodes_falsenodeids",
                          "nodes_falseleafs",
                          "nodes_missing_value_tracks_true",
                          "nodes_hitrates",
                          "membership_values",
                          "leaf_targetids",
                          "leaf_weights",
                          "n_targets",
                          {"aggregate_function", 1},
                          {"post_transform", 0}},
           .traits = kAnyRank,
           .shapes = tree_shapes,
           .decompose = transformed_trees});
}

}  // namespace

void define_ml_models(OpRegistry& ops) {
  define_trees(ops);
  add_macro(ops, "ai.onnx.ml.LinearRegressor", "number -> float32",
            {"coefficients", "intercepts", {"targets", 1}, {"post_transform", "NONE"}},
            linear_regressor);
  add_macro(ops, "ai.onnx.ml.LinearClassifier", "number -> *, float32",
            {"coefficients",
             "intercepts",
             "classlabels_strings",
             "classlabels_ints",
             {"multi_class", 0},
             {"post_transform", "NONE"}},
            linear_classifier);
  ops.add({.name = "ai.onnx.ml.SVMRegressor",
           .signature = "number -> float32",
           .attributes = with_svm_attributes({{"n_supports", 0}, {"one_class", 0}}),
           .traits = kAnyRank,
           .shapes = [](Inference& c) {
             transform_of(c.node);  // It is checked and then ignored, as in onnxruntime.
             c.set_shape({rows_if_known(c), 1});
           }});
  ops.add({.name = "ai.onnx.ml.SVMClassifier",
           .signature = "number -> *, float32",
           .attributes = with_svm_attributes({"vectors_per_class", "prob_a", "prob_b",
                                              "classlabels_strings", "classlabels_ints"}),
           .traits = kAnyRank,
           .types = [](Inference& c) { c.out().type = {class_labels(c.node).dtype()}; },
           .shapes = svm_classifier_shapes,
           .decompose = transformed_svm_classifier});
}

}  // namespace onward::ops
