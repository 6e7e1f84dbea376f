// The private operators that lowering makes.
#pragma once

namespace onward::dml {

// Each of these may end in an activation, as activations.h says.

/// Computes MatMul of two inputs, plus a third. It may have absorbed Transposes of the first two,
/// as common/folded_transposes.h describes.
constexpr const char* kFusedProduct = "onward.DmlProduct";
constexpr const char* kFusedConv = "onward.DmlConv";
constexpr const char* kFusedAdd = "onward.DmlAdd";

}  // namespace onward::dml
