// Small graphs, written as nested calls: `Mul(x, HardSigmoid(x, alpha=0.2))`.
#pragma once

#include "graph/attribute.h"

namespace onward::onnx {

struct Expression {
  enum class Form : uint8_t { kCall, kVariable, kNumber };

  /// A Setting is an attribute of a call. It has a value, or else a variable that stands for one.
  struct Setting {
    Attribute attribute;
    std::string variable;
  };

  Form form;
  /// This names the variable, or the operator with its domain, as in "com.example.Swish".
  std::string name = {};
  double number = 0;
  std::vector<Expression> inputs = {};
  std::vector<Setting> settings = {};
};

/// Throws, saying where the text goes wrong.
Expression parse_expression(std::string_view text);

}  // namespace onward::onnx
