#include "runtime/provider.h"

namespace onward {

Rules Lowering::own(std::initializer_list<Rules> lists) const {
  Rules all;
  for (const Rules& list : lists) {
    for (Rule rule : list) {
      rule.apply = [own = provider, apply = std::move(rule.apply)](Builder& b, const Node& node) {
        return node.provider == own ? apply(b, node) : Replacement();
      };
      all.push_back(std::move(rule));
    }
  }
  return all;
}

std::string Provider::refusal(const Node& node) const {
  return text("does not claim this {} of {}", node.op().short_name(), input_types(node));
}

std::string input_types(const Node& node) {
  Strings types;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) types.push_back(to_string(input->facts.type));
  }
  return text("({})", join(types));
}

const Provider& preferred_provider(const Providers& providers) {
  return **std::ranges::find_if(providers,
                                [](const auto& each) { return !each->features().is_internal; });
}

}  // namespace onward
