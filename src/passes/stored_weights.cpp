#include "passes/stored_weights.h"

#include "ops/linear/experts.h"
#include "passes/passes.h"

namespace onward {
namespace {

bool is_float_matrix(const Value& value) {
  return value.constant() != nullptr && value.rank() == 2 && value.constant()->size() > 0 &&
         (value.dtype() == DType::kFloat32 || value.dtype() == DType::kFloat16 ||
          value.dtype() == DType::kBFloat16);
}

bool is_narrow_matrix(const Value* value) {
  return is_float_matrix(*value) && value->dtype() != DType::kFloat32;
}

/// Returns the matrices that are perhaps cast, and perhaps joined along `axis`, to make a value.
Values source_matrices(Value* value, int64_t axis) {
  const Node* concat = value->produced_by("Concat");
  Values parts =
      concat != nullptr && concat->integer("axis") == axis ? concat->inputs() : Values{value};
  for (Value*& part : parts) {
    if (const Node* cast = part->produced_by("Cast")) part = cast->input(0);
    if (!is_float_matrix(*part)) return {};
  }
  return parts;
}

Replacement project_stored(Builder& b, const Node& product) {
  const auto weights = stored_operand(product);
  if (!weights || !std::ranges::all_of(weights->tensors, is_narrow_matrix)) return {};
  return weights->apply(b(product.input(0)));
}

Replacement look_up_stored(Builder& b, const Node& cast) {
  const Node* gather = cast.input(0)->produced_by("Gather");
  if (cast.output()->dtype() != DType::kFloat32 || gather == nullptr ||
      gather->integer("axis") != 0 || !is_narrow_matrix(gather->input(0)))
    return {};
  return ops::Projection{{gather->input(0)}}.look_up(b(gather->input(1)).cast(DType::kInt64));
}

}  // namespace

std::optional<ops::Projection> stored_operand(const Node& product) {
  if (product.output()->dtype() != DType::kFloat32) return std::nullopt;
  const Node* transpose = product.input(1)->produced_by("Transpose");
  const bool has_rows =
      transpose != nullptr && (transpose->ints("perm").empty() || transpose->ints("perm")[0] == 1);
  const Values tensors =
      source_matrices(has_rows ? transpose->input(0) : product.input(1), has_rows ? 0 : 1);
  if (tensors.empty()) return std::nullopt;
  return ops::Projection{.tensors = tensors, .is_transposed = !has_rows};
}

void keep_weights_as_stored(Graph& graph) {
  rewrite(graph,
          {{"project_stored", {"MatMul"}, project_stored},
           {"look_up_stored", {"Cast"}, look_up_stored},
           {"decompose", {ops::kMoE, ops::kQuantizedMoE}, decompose}},
          {});
}

}  // namespace onward
