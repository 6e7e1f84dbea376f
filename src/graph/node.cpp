#include <algorithm>

#include "base/error.h"
#include "graph/graph.h"
#include "graph/unknown_rank.h"

namespace onward {

Node* Value::produced_by(std::string_view op) const {
  const bool matches = producer_ != nullptr && producer_->is(op) && producer_->output() == this;
  return matches ? producer_ : nullptr;
}

const Dims& Value::shape() const {
  if (!facts.shape) throw UnknownRank(name);
  return *facts.shape;
}

Dim Value::dim(int64_t axis) const {
  return facts.shape ? (*facts.shape)[resolve_axis(axis, rank())] : Dim::unknown();
}

std::optional<double> Value::scalar() const {
  const Tensor* tensor = constant();
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  if (!is_float(dtype()) && !is_integer(dtype()) && dtype() != DType::kBool) return std::nullopt;
  return tensor->to_double();
}

Node::Node(const OpDef& op, Attributes attributes) : op_(&op), attributes_(std::move(attributes)) {
  std::erase_if(attributes_, [&](const Attribute& attribute) {
    const Attribute* standard = find_attribute(op.attributes, attribute.name);
    if (standard == nullptr) {
      if (op.is(kAnyAttributes)) return false;
      fail(ErrorCode::kNotImplemented, "{} has no attribute '{}' in this version of Onward",
           op.name, attribute.name);
    }
    return attribute == *standard;
  });
  std::ranges::sort(attributes_, {}, &Attribute::name);
}

Node::~Node() = default;

bool Node::has_effect() const {
  return op_->is(kEffect) || std::ranges::any_of(subgraphs, [](const Subgraph& subgraph) {
           return std::ranges::any_of(subgraph.graph->nodes(), &Node::has_effect);
         });
}

std::string Node::describe() const {
  if (!name.empty()) return text("{} node '{}'", op_->name, name);
  if (outputs_.empty() || output()->name.empty()) return op_->name + " node";
  return text("{} node that makes '{}'", op_->name, output()->name);
}

Graph& Node::subgraph(std::string_view name) const {
  const auto it = std::ranges::find(subgraphs, name, &Subgraph::name);
  if (it == subgraphs.end()) fail(ErrorCode::kInvalidGraph, "the subgraph '{}' is missing", name);
  return *it->graph;
}

const Attribute* Node::find(std::string_view attribute) const {
  const Attribute* found = find_attribute(attributes_, attribute);
  if (found == nullptr) found = find_attribute(op_->attributes, attribute);
  return found != nullptr && found->has_value() ? found : nullptr;
}

bool Node::has(std::string_view attribute) const { return find(attribute) != nullptr; }

template <class T>
const T& Node::get(std::string_view attribute, std::string_view type_name) const {
  const Attribute* found = find(attribute);
  if (found == nullptr) {
    if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, Floats> ||
                  std::is_same_v<T, Strings>) {
      static const T empty;
      return empty;
    }
    fail(ErrorCode::kInvalidGraph, "the attribute '{}' is required, but missing", attribute);
  }
  if (const T* value = std::get_if<T>(&found->content)) return *value;
  fail(ErrorCode::kInvalidGraph, "expected the attribute '{}' to be {}", attribute, type_name);
}

int64_t Node::integer(std::string_view attribute) const {
  return get<int64_t>(attribute, "an integer");
}
float Node::real(std::string_view attribute) const { return get<float>(attribute, "a float"); }
const std::string& Node::string(std::string_view attribute) const {
  return get<std::string>(attribute, "a string");
}
const Ints& Node::ints(std::string_view attribute) const {
  return get<Ints>(attribute, "a list of integers");
}
const Floats& Node::floats(std::string_view attribute) const {
  return get<Floats>(attribute, "a list of floats");
}
const Strings& Node::strings(std::string_view attribute) const {
  return get<Strings>(attribute, "a list of strings");
}
const Tensor& Node::tensor(std::string_view attribute) const {
  return get<Tensor>(attribute, "a tensor");
}
const Type& Node::type(std::string_view attribute) const { return get<Type>(attribute, "a type"); }

int Node::choice(std::string_view attribute,
                 std::initializer_list<std::string_view> options) const {
  const std::string& given = string(attribute);
  const auto* it = std::ranges::find(options, given);
  if (it == options.end()) {
    fail(ErrorCode::kInvalidGraph, "expected the attribute '{}' to be one of {}, got '{}'",
         attribute, join({options.begin(), options.end()}), given);
  }
  return static_cast<int>(it - options.begin());
}

}  // namespace onward
