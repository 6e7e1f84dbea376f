// The parts of a model that have weights.
#pragma once

#include "base/system/thread_pool.h"
#include "graph/model.h"
#include "ops/linear/stored_matrix.h"

namespace onward::quantization {

/// A Layer is a node that computes in float32 with constant weights.
struct Layer {
  enum class Kind : uint8_t {
    kMatMul,
    kConv,
    /// This is a Gather of embeddings.
    kTable,
    /// This is a mixture of experts, with several stacks of matrices.
    kExperts,
    /// This is any other node, such as an LSTM. Only its weights can be quantized.
    kOther,
  };

  Kind kind;
  Graph* graph;
  Node* node;
  /// The node takes the weights as this input.
  size_t slot;
  /// A row holds one output channel's weights, or one embedding. Experts have one for each stack.
  std::vector<ops::StoredMatrix> matrices;

  const ops::StoredMatrix& matrix() const { return matrices[0]; }
  int64_t weight_count() const;
  std::string name() const;
  bool is_product() const { return kind == Kind::kMatMul || kind == Kind::kConv; }
  Value* input() const { return node->input(0); }
  /// Returns the node's first output that is used, or the float32 that a table's rows are cast to.
  Value* result() const;

  /// Returns the order of axes that puts the channels last, or none if they are. The CPU keeps
  /// images that way, so it need not move what is read or fed in that order.
  Ints to_channels_last() const;

  // The rest is for products.

  /// Returns how many weights of a row meet each input channel.
  int64_t taps() const;
  int64_t groups() const { return kind == Kind::kConv ? node->integer("group") : 1; }
  int64_t input_channels() const { return matrix().depth() / taps() * groups(); }
  /// Returns the first input channel that a row reads.
  int64_t first_channel(int64_t row) const {
    return row / (matrix().rows() / groups()) * (matrix().depth() / taps());
  }
  /// Returns the Add of a constant vector that alone reads a MatMul's result, or null.
  Node* bias_node() const;
  /// Returns the constant that is added to each output channel, or null.
  Value* bias() const;
};

/// Lists the layers in the order in which they run. Those of subgraphs come last.
std::vector<Layer> find_layers(Graph& graph);

/// Returns the number of rows in the smallest table that each input is an index into, if any.
std::map<std::string, int64_t> index_limits(const Model& model);

/// Returns all the rows of a matrix in float32.
Tensor read_rows(const ops::StoredMatrix& matrix, Team& team);

/// Returns the products of the main graph that `select` picks, in groups that read one input.
std::vector<std::vector<size_t>> group_by_input(const std::vector<Layer>& layers,
                                                FunctionRef<bool(size_t)> select);

}  // namespace onward::quantization
