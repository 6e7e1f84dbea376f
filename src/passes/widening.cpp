// Computing float16, bfloat16 and narrower floats in float32.

#include <algorithm>
#include <unordered_map>

#include "passes/passes.h"

namespace onward {
namespace {

bool is_narrow(const Value* value) {
  return value != nullptr && value->facts.type.is_tensor() && is_float(value->dtype()) &&
         !is_native_number(value->dtype());
}

bool is_half(const Value* value) { return is_narrow(value) && info(value->dtype()).bits == 16; }

class Widener {
 public:
  explicit Widener(FunctionRef<bool(const Node&)> lacks_kernel) : lacks_kernel_(lacks_kernel) {}

  Replacement operator()(Builder& b, const Node& node) {
    // These two are about the types themselves.
    if (node.is("CastLike") || node.is("Identity")) return decompose(b, node);
    // In a composite, a float of 8 bits or fewer is a quantized code, which its decomposition
    // handles.
    const auto is_widened = node.op().decompose ? is_half : is_narrow;
    if (std::ranges::none_of(node.inputs(), is_widened)) return {};
    if (!lacks_kernel_(node) && !continues_wide_region(node)) return {};
    Values inputs = node.inputs();
    for (Value*& input : inputs) {
      if (is_widened(input)) input = wide_version(b, input);
    }
    Values results = b.copy(node, inputs).outputs();
    for (size_t i = 0; i < results.size(); ++i) {
      Value* wide = results[i];
      results[i] = b(wide).cast(node.output(i)->dtype());
      if (results[i] != wide) sources_[results[i]] = wide;
    }
    return results;
  }

 private:
  /// Returns whether a node that could run as it is should rather read a value from before its
  /// rounding.
  bool continues_wide_region(const Node& node) const {
    if (!node.subgraphs.empty() || node.is("BitCast")) return false;
    if (node.op().is(kDynamic) && std::ranges::any_of(node.outputs(), [](const Value* output) {
          return !output->facts.type.is_tensor() || output->facts.type.optional;
        })) {
      return false;
    }
    const auto is_tensor = [](const Value* x) { return !x || x->facts.type.is_tensor(); };
    return std::ranges::all_of(node.inputs(), is_tensor) &&
           std::ranges::any_of(node.inputs(), [&](const Value* x) { return sources_.contains(x); });
  }

  Value* wide_version(Builder& b, Value* narrow) const {
    const auto it = sources_.find(narrow);
    return it != sources_.end() ? it->second : b(narrow).cast(DType::kFloat32);
  }

  FunctionRef<bool(const Node&)> lacks_kernel_;
  /// Maps each Cast that this pass added after a node to the value that it rounds.
  std::unordered_map<const Value*, Value*> sources_;
};

}  // namespace

bool widen_floats(Graph& graph, FunctionRef<bool(const Node&)> lacks_kernel) {
  const auto reads_narrow = [](const Node& node) {
    return std::ranges::any_of(node.inputs(), is_narrow);
  };
  if (std::ranges::none_of(graph.nodes(), reads_narrow)) return false;
  return rewrite(graph, {{"widen_floats", {}, Widener(lacks_kernel)}}, {});
}

}  // namespace onward
