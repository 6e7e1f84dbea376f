// What the files that define ai.onnx.ml share with each other, and with kernels.
#pragma once

#include "graph/builder.h"
#include "graph/inference.h"

namespace onward::ops {

/// A vector of whichever one of these attributes the node has. Throws unless there is exactly one.
Tensor one_list_of(const Node& node, std::initializer_list<std::string_view> attributes);
/// Returns the numbers in the attribute `name`, or in `name`_as_tensor.
std::vector<double> reals_of(const Node& node, const std::string& name);

/// A LabelTable says what a LabelEncoder of any version does. `values` has one entry more, for keys
/// that are missing.
struct LabelTable {
  Tensor keys;
  Tensor values;
};
LabelTable label_table(const Node& node);

/// Returns the names of a classifier's classes, as a vector of int64 or strings.
Tensor class_labels(const Node& node);

/// Returns `x` with an axis for rows, if it has none.
Expr as_rows(Expr x);

}  // namespace onward::ops
