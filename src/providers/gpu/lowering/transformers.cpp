// The fusions within a transformer's layer that give several results, which a Rule cannot.

#include "ops/attention/paged_attention.h"
#include "ops/attention/rotary.h"
#include "passes/queries.h"
#include "providers/gpu/lowering/lowering.h"

namespace onward::gpu {
namespace {

Value* before_views(Value* value) {
  while (value->producer() != nullptr && value->producer()->op().is(kView))
    value = value->producer()->input(0);
  return value;
}

/// Returns how many elements each entry of the first axis has, from `axis` on, if that is known.
std::optional<int64_t> size_from(const Value& value, int64_t axis) {
  if (value.rank() < 1) return std::nullopt;
  const Dim size = product(value.shape(), axis, value.rank());
  return size.is_constant() ? std::optional(size.value()) : std::nullopt;
}

/// A TokenRows is where an operand lies: at an offset in each row of a value with a row for each
/// token.
struct TokenRows {
  Value* source;
  int64_t offset = 0;
};

/// Looks behind the Split of a product that makes the queries, keys and values together. Each token
/// has `width` numbers in the operand, which has a row for each token.
TokenRows token_rows(Value* operand, int64_t width) {
  Value* part = before_views(operand);
  const Node* split = part->producer();
  if (split == nullptr || !split->is("Split") || size_from(*part, 1) != width) return {operand};
  const int64_t axis = resolve_axis(split->integer("axis"), part->rank());
  if (axis == 0 || size_from(*part, axis) != width) return {operand};
  TokenRows rows = {split->input(0)};
  for (const Value* earlier : split->outputs()) {
    if (earlier == part) break;
    const std::optional<int64_t> size = size_from(*earlier, 1);
    if (!size) return {operand};
    rows.offset += *size;
  }
  return rows;
}

/// Returns the rotation that makes an operand of shape [tokens, heads, depth], with one row of
/// angles for each token.
const Node* rotation_of(Value* operand, int provider) {
  const Node* node = before_views(operand)->produced_by(ops::kRotate);
  if (node == nullptr || node->provider != provider || node->input(1)->rank() != 4) return nullptr;
  const std::optional<int64_t> width = size_from(*operand, 1);
  const Value& x = *node->input(0);
  const Value& angles = *node->input(1);
  const bool fits = width && size_from(x, 1) == width && x.dim(3) == operand->dim(2) &&
                    angles.dim(1) == 1 && angles.dim(2) == 1 && angles.dim(3).is_constant();
  return fits ? node : nullptr;
}

void fuse_rotation(Graph& graph, Node& attention) {
  const Node* write = attention.input(ops::kPagedKeys)->produced_by(ops::kWriteBlocks);
  if (write == nullptr || write->provider != attention.provider ||
      write->output(0)->uses().size() != 1 || write->output(1)->uses().size() != 1)
    return;
  const Node* of_queries = rotation_of(attention.input(0), attention.provider);
  const Node* of_keys = rotation_of(write->input(2), attention.provider);
  if (of_queries == nullptr || of_keys == nullptr || of_queries->input(1) != of_keys->input(1) ||
      of_queries->input(2) != of_keys->input(2) ||
      of_queries->attributes() != of_keys->attributes())
    return;
  const int64_t width = size_from(*write->input(2), 1).value();
  const TokenRows k = token_rows(of_keys->input(0), width);
  const TokenRows v = token_rows(write->input(3), width);
  const TokenRows q = token_rows(of_queries->input(0), size_from(*attention.input(0), 1).value());
  const Values results =
      Builder(graph, &attention)
          .node(kRotateAndWrite,
                {write->input(0), write->input(1), k.source, v.source, write->input(4), q.source,
                 of_keys->input(1), of_keys->input(2)},
                {{"heads", attention.input(0)->dim(1).value()},
                 {"interleaved", of_keys->flag("interleaved")},
                 {"offsets", Ints{k.offset, v.offset, q.offset}}},
                3);
  for (const size_t i : {0, 1}) graph.replace_uses(write->output(i), results[i]);
  graph.set_input(attention, 0, results[2]);
}

/// Returns whether the node normalizes the last axis in one type, with weights that are there from
/// the start.
bool is_plain_norm(const Node& node) {
  const Value& x = *node.input(0);
  const auto is_weight = [&](const Value* each) {
    return each == nullptr || (each->producer() == nullptr && each->rank() == 1 &&
                               each->dim(0) == x.dim(-1) && each->dtype() == x.dtype());
  };
  return node.outputs().size() == 1 && x.rank() > 0 && x.dim(-1).is_constant() &&
         is_fusable_float(x) && resolve_axis(node.integer("axis"), x.rank()) == x.rank() - 1 &&
         is_weight(node.input(1)) && is_weight(node.input(2));
}

}  // namespace

void fuse_rotations(Graph& graph, int provider) {
  for (Node& node : graph.nodes()) {
    if (node.provider == provider && node.is(ops::kPagedAttention)) fuse_rotation(graph, node);
  }
  graph.erase_dead_nodes();
}

void fuse_residual_norms(Graph& graph, int provider) {
  for (const Node& norm : graph.nodes()) {
    if (norm.provider != provider || !is_one_of(norm, {"LayerNormalization", "RMSNormalization"}))
      continue;
    Node* add = norm.input(0)->produced_by("Add");
    if (add == nullptr || add->provider != provider || !is_plain_norm(norm) ||
        !is_likely_same_shape(*add->input(0), *add->input(1)))
      continue;
    const Values results =
        Builder(graph, add)
            .node(kResidualNorm, {add->input(0), norm.input(1), norm.input(2), add->input(1)},
                  {{"centres", norm.is("LayerNormalization")}, {"epsilon", norm.real("epsilon")}},
                  add->output()->has_one_use() ? 1 : 2);
    results[0]->producer()->name = norm.name;
    graph.replace_uses(norm.output(), results[0]);
    if (results.size() > 1) graph.replace_uses(add->output(), results[1]);
  }
  graph.erase_dead_nodes();
}

}  // namespace onward::gpu
