// Products with weights that stay as their file stores them, until the CPU provider packs them.
//
// Written as a Cast, a Transpose and a MatMul, each step would make a copy of the weights. These
// operators have no decomposition, and their weights must be constants.
#pragma once

#include "graph/builder.h"
#include "ops/linear/stored_matrix.h"

namespace onward::ops {

/// Takes x in float32, the optional *choices*, and the tensors of a StoredMatrix W. Gives x @ Wᵀ.
///
/// With choices, of shape [tokens, k], the rows of W are those of several 'experts', one after
/// another. x is then [tokens, 1 or k, depth], and each choice names the expert for one row of the
/// result, which is [tokens, k, an expert's rows]. With 'rounds_input', x may be rounded to 8 bits.
constexpr const char* kProject = "onward.Project";
constexpr size_t kProjectChoices = 1;
/// Takes the gradient of a kProject's result, and its other inputs. Gives that gradient @ W.
constexpr const char* kBackProject = "onward.BackProject";
/// Takes indices, nothing, and the tensors of a StoredMatrix. Gives those of its rows, in float32.
constexpr const char* kLookUp = "onward.LookUp";
constexpr size_t kFirstStoredInput = 2;

/// These are their shape functions, which read only the first two inputs, 'weight_shape' and
/// 'backward'.
void projection_shapes(Inference& c);
void look_up_shapes(Inference& c);

/// A Projection is a StoredMatrix whose tensors are constants of a graph.
struct Projection {
  Values tensors;
  StoredMatrix::Coding coding = StoredMatrix::Coding::kFloats;
  bool is_transposed = false;
  int bits = 0;
  int64_t block_size = 0;
  bool rounds_input = false;
  int64_t experts = 1;

  /// Reads a node of any of these operators.
  static Projection of(const Node& node);

  StoredMatrix matrix() const;
  Expr apply(Expr x, Value* choices = nullptr) const;
  Expr apply_backward(Expr dy, Value* choices) const;
  Expr look_up(Expr indices) const;
};

}  // namespace onward::ops
