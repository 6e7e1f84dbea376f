// Users' own rewrites. They work on the file's nodes, before the import, so they are written in the
// terms of the model's opset, do not depend on the IR, and can replace an operator that Onward
// lacks.
#pragma once

#include "onnx/expression.h"

namespace onward::onnx {

struct ModelMessage;

class Substitution {
 public:
  /// Throws unless both parse, and the pattern binds each variable of the replacement.
  Substitution(std::string_view pattern, std::string_view replacement);

  const std::string& pattern_text() const { return pattern_text_; }

  /// Goes once through the model's graph, subgraphs and functions. Returns the number of matches.
  /// `serial` counts the values that substitutions have added to this model.
  int64_t apply(ModelMessage& model, int64_t& serial) const;

 private:
  std::string pattern_text_;
  Expression pattern_;
  Expression replacement_;
};

}  // namespace onward::onnx
