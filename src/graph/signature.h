#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/type.h"

namespace onward {

/// A Signature is an operator's inputs and outputs, parsed from text such as "T:float, #int64? ->
/// T".
///
/// | Written | Means |
/// |---|---|
/// | `T`, `T:float` | a tensor; all that share a capital letter share their element type |
/// | `int64` | a tensor of that element type |
/// | `any`, `float`, `int`, `number`, `index` | one of that class; `index` is int32 or int64 |
/// | `[T]` | a sequence of such tensors |
/// | `*` | any value; as an output, one whose type `OpDef::types` sets |
/// | `#T` | an input whose contents, not just its shape, decide an output's shape |
/// | `@T` | an input whose contents the host reads when the kernel is launched |
/// | `T?`, `T...`, `T?...` | optional; one or more; any number |
class Signature {
 public:
  Signature() = default;
  Signature(const char* text);

  /// Throws unless the inputs fit, and sets the outputs' types. An absent input is null.
  void apply(std::span<const Facts* const> inputs, std::span<Facts> outputs) const;

  /// Returns whether input `i` is marked with `#`.
  bool decides_shape(size_t i) const;
  /// Returns whether input `i` is marked with `#` or `@`.
  bool is_read_by_host(size_t i) const;

 private:
  struct Parameter {
    std::string_view constraint;  ///< This is a class of types, an element type, or "*".
    char variable = 0;
    bool sequence = false;
    bool decides_shape = false;
    bool is_read_by_host = false;
    bool optional = false;
    bool variadic = false;
  };

  static std::vector<Parameter> parse_list(std::string_view text);
  static const Parameter* parameter(const std::vector<Parameter>& list, size_t i);

  std::vector<Parameter> inputs_;
  std::vector<Parameter> outputs_;
};

}  // namespace onward
