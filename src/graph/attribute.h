#pragma once

#include <concepts>
#include <string>
#include <variant>
#include <vector>

#include "graph/type.h"

namespace onward {

using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

/// An Attribute is a node's named constant. Subgraphs are not attributes; see `Node::subgraphs`.
struct Attribute {
  using Content = std::variant<std::monostate, int64_t, float, std::string, Ints, Floats, Strings,
                               Tensor, Type>;

  /// Declares, in an operator's definition, an attribute that has no default.
  Attribute(const char* name) : name(name) {}

  template <class T>
  Attribute(std::string name, T value) : name(std::move(name)) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      content = static_cast<int64_t>(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      content = static_cast<float>(value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      content = std::string(value);
    } else {
      content = std::move(value);
    }
  }

  bool has_value() const { return content.index() != 0; }
  /// Equal in name and in every bit.
  bool operator==(const Attribute& other) const;

  std::string name;
  Content content;
};

using Attributes = std::vector<Attribute>;

/// Returns null if there is none of that name.
const Attribute* find_attribute(const Attributes& attributes, std::string_view name);
/// Adds `attribute`, in place of any with its name.
void set_attribute(Attributes& attributes, Attribute attribute);

}  // namespace onward
