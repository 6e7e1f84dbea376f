// Common-subexpression elimination.

#include <algorithm>
#include <unordered_map>

#include "base/hash.h"
#include "passes/passes.h"

namespace onward {
namespace {

/// Comparing weights would mean reading them all. These are the axes, shapes and scalars that
/// exporters repeat for every node.
constexpr size_t kMaxComparedBytes = 256;

uint64_t hash_bytes(const void* data, size_t size) {
  return std::hash<std::string_view>()({static_cast<const char*>(data), size});
}

uint64_t hash_of(const Attribute& attribute) {
  if (const auto* number = std::get_if<int64_t>(&attribute.content)) return *number;
  if (const auto* real = std::get_if<float>(&attribute.content)) return hash_bytes(real, 4);
  const auto* list = std::get_if<Ints>(&attribute.content);
  return list != nullptr ? hash_bytes(list->data(), list->size() * sizeof(int64_t)) : 0;
}

/// Gives back the first item seen that is `equal` to this one, or the item itself.
template <class T, class Equal>
T* first_seen(std::unordered_multimap<uint64_t, T*>& seen, uint64_t hash, T* item,
              const Equal& equal) {
  const auto [begin, end] = seen.equal_range(hash);
  const auto it = std::find_if(begin, end, [&](const auto& entry) { return equal(*entry.second); });
  return it != end ? it->second : seen.emplace(hash, item)->second;
}

class Merger {
 public:
  explicit Merger(Graph& graph) : graph_(graph) {}

  bool run() {
    for (Node& node : graph_.nodes()) {
      for (size_t i = 0; i < node.inputs().size(); ++i) {
        if (Value* input = node.input(i)) graph_.set_input(node, i, canonical_constant(input));
      }
      if (node.has_effect() || !node.subgraphs.empty()) continue;
      const Node& twin = canonical_node(node);
      for (size_t i = 0; i < node.outputs().size(); ++i) {
        Value* original = canonical_elements(twin.output(i));
        changed_ |= original != node.output(i);
        graph_.replace_uses(node.output(i), original);
      }
    }
    graph_.erase_dead_nodes();
    return changed_;
  }

 private:
  Value* canonical_constant(Value* value) {
    const Tensor* tensor = value->constant();
    if (tensor == nullptr || tensor->byte_size() > kMaxComparedBytes ||
        tensor->dtype() == DType::kString) {
      return value;
    }
    return first_seen(constants_, hash_bytes(tensor->bytes(), tensor->byte_size()), value,
                      [&](const Value& other) { return *other.constant() == *tensor; });
  }

  const Node& canonical_node(Node& node) {
    auto hash = reinterpret_cast<uint64_t>(&node.op());
    for (const Value* input : node.inputs()) hash = mix(hash, reinterpret_cast<uint64_t>(input));
    for (const Attribute& attribute : node.attributes()) hash = mix(hash, hash_of(attribute));
    return *first_seen(nodes_, hash, &node, [&](const Node& other) {
      return &other.op() == &node.op() && other.inputs() == node.inputs() &&
             other.attributes() == node.attributes() && other.provider == node.provider &&
             other.replica == node.replica && other.outputs().size() == node.outputs().size();
    });
  }

  /// Two chains of shape arithmetic are the same if their symbolic results are.
  Value* canonical_elements(Value* value) {
    const Facts& facts = value->facts;
    if (!facts.elements) return value;
    uint64_t hash = 0;
    for (const Dim& element : *facts.elements) hash = mix(hash, element.hash());
    return first_seen(shapes_, hash, value, [&](const Value& other) {
      return other.dtype() == value->dtype() && other.facts.shape == facts.shape &&
             other.facts.elements == facts.elements;
    });
  }

  Graph& graph_;
  std::unordered_multimap<uint64_t, Value*> constants_;
  std::unordered_multimap<uint64_t, Value*> shapes_;
  std::unordered_multimap<uint64_t, Node*> nodes_;
  bool changed_ = false;
};

}  // namespace

bool merge_duplicates(Graph& graph) { return Merger(graph).run(); }

}  // namespace onward
