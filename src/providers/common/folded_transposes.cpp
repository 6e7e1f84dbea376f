#include "providers/common/folded_transposes.h"

#include <algorithm>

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

}  // namespace onward
