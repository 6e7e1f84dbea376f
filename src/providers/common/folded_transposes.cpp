#include "providers/common/folded_transposes.h"

#include <algorithm>

#include "ops/attention/attention.h"

namespace onward {
namespace {

/// The identity is left out, so a node that has the attribute really transposes.
void set_permutation(Attributes& attributes, size_t i, const Ints& permutation) {
  std::erase_if(attributes, [&](const Attribute& each) { return each.name == kPermutations[i]; });
  if (!std::ranges::is_sorted(permutation)) attributes.emplace_back(kPermutations[i], permutation);
}

}  // namespace

Ints folded_permutation(const Node& node, size_t i, int64_t rank) {
  return node.has(kPermutations[i]) ? node.ints(kPermutations[i]) : iota(0, rank);
}

Dims folded_shape(const Inference& c, size_t i) {
  return permute(c.shape(i), folded_permutation(c.node, i, c.rank(i)));
}

double folded_product_flops(const Inference& c) {
  return 2 * static_cast<double>(product(*c.out().shape).value()) *
         static_cast<double>(folded_shape(c, 0).back().value());
}

std::optional<Transposed> foldable_transpose(const Node& node, size_t i, CanFollow can_follow) {
  const Value& input = *node.input(i);
  const auto found = as_transpose(input);
  if (!found || input.producer()->provider != node.provider) return std::nullopt;
  Ints whole = permute(found->permutation, folded_permutation(node, i, input.rank()));
  if (!can_follow(whole)) return std::nullopt;
  return Transposed{found->source, std::move(whole)};
}

Replacement fold_input_transposes(Builder& b, const Node& node, const char* op, size_t count,
                                  CanFollow can_follow) {
  Values inputs = node.inputs();
  Attributes attributes = node.attributes();
  for (size_t i = 0; i < count; ++i) {
    if (const auto found = foldable_transpose(node, i, can_follow)) {
      inputs[i] = found->source;
      set_permutation(attributes, i, found->permutation);
    }
  }
  if (inputs == node.inputs()) return {};
  return b.op(op, inputs, std::move(attributes));
}

Replacement fold_result_transpose(Builder& b, const Node& transpose, const char* op,
                                  CanFollow can_follow) {
  const auto found = as_transpose(*transpose.output());
  const Node& node = *transpose.input(0)->producer();
  if (!found || node.provider != transpose.provider) return {};
  const Ints earlier = folded_permutation(node, kResultPermutation, found->source->rank());
  const Ints whole = permute(earlier, found->permutation);
  if (!can_follow(whole)) return {};
  Attributes attributes = node.attributes();
  set_permutation(attributes, kResultPermutation, whole);
  return b.op(op, node.inputs(), std::move(attributes));
}

Replacement fold_attention_gradient(Builder& b, const Node& node, const char* op) {
  Values inputs = node.inputs();
  Attributes attributes = node.attributes();
  std::array<Ints, 4> permutations;
  for (size_t i = 0; i < permutations.size(); ++i) {
    Value*& input = inputs[i < 3 ? i : ops::kAttentionDyInput];
    const auto transposed = as_transpose(*input);
    const bool is_taken = transposed && transposed->permutation[3] == 3;
    permutations[i] = is_taken ? transposed->permutation : iota(0, 4);
    if (is_taken) input = transposed->source;
    attributes.emplace_back(kPermutations[i],
                            i < 3 ? permutations[i] : inverse_permutation(permutations[i]));
  }
  Values results = b.node(op, inputs, std::move(attributes), 3);
  for (size_t i = 0; i < results.size(); ++i) results[i] = b(results[i]).transpose(permutations[i]);
  return results;
}

void set_attention_gradient_shapes(Inference& c, const Dims& y) {
  c.require_shape(ops::kAttentionDyInput,
                  permute(y, folded_permutation(c.node, kResultPermutation, 4)), "dy");
  for (const size_t i : {0, 1, 2}) {
    const Dims x = folded_shape(c, i);
    const Ints to_source = inverse_permutation(folded_permutation(c.node, i, 4));
    c.set_shape(permute(Dims{y[0], y[1], x[2], x[3]}, to_source), i);
  }
}

}  // namespace onward
