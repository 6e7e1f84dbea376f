// The parts from which all families build their graphs.
#pragma once

#include "generation/families/family.h"
#include "ops/linear/projection.h"

namespace onward::generation {

enum class Activation : uint8_t { kSilu, kGelu, kTanhGelu, kRelu };

/// Reads one of transformers' names for an activation.
Activation read_activation(const Settings& settings, std::string_view key, const char* usual);

struct Norm {
  double epsilon = 1e-5;
  /// Says whether it is LayerNorm, with a bias, and not RMSNorm.
  bool centres = false;
  /// This is added to each weight.
  float offset = 0;
};

/// A LinearModule names a matrix of weights with this many outputs, and perhaps a bias.
struct LinearModule {
  std::string name;
  int64_t outputs;
  bool has_bias = false;
};

/// Describes attention over a cache, for heads that lie side by side.
struct CachedAttentionPart {
  /// The cache's inputs and outputs are named by these, with "key" or "value" in place of "{}".
  std::string past;
  std::string present;
  int64_t heads;
  int64_t key_heads;
  int64_t head_size;
  double scale;
  double cap = 0;
  int64_t window = 0;
  Value* sinks = nullptr;
};

/// All activations have the style's type, and the shape [batch, length, width].
class Parts {
 public:
  Parts(const WeightFiles& weights, GraphStyle style);

  const WeightFiles& weights() const { return *weights_; }
  const GraphStyle& style() const { return style_; }
  DType dtype() const { return style_.activations; }
  Builder& builder() { return builder_; }

  Expr input(std::string name, DType dtype, std::vector<DeclaredDim> shape);
  void output(std::string name, Value* value, std::vector<DeclaredDim> shape);
  Model finish();

  /// Adds a node as the Builder does, but leaves a macro as it is if the graph is for a file.
  Values node(std::string_view op, Values inputs, Attributes attributes, size_t output_count = 1);

  /// Returns a copy of a tensor in the activations' type. With an `offset` added, it is in float32.
  Expr numbers(const std::string& name, const Shape& shape, float offset = 0);
  /// Returns a matrix that is rounded as the style says, though to no fewer than `least_bits`.
  ops::Projection matrix(Values tensors, bool is_transposed = false, int least_bits = 0) const;
  Value* constant(const Tensor& tensor, const std::string& name);

  /// Returns a table of embeddings.
  ops::Projection embeddings(const std::string& name, int64_t rows, int64_t width);
  /// Returns the matrix that makes the logits. That is `table` if they are tied, unless the files
  /// have another all the same.
  ops::Projection head(const std::string& name, const ops::Projection& table, bool is_tied);

  Expr look_up(const ops::Projection& table, Expr indices);
  Expr project(Expr x, const ops::Projection& matrix);
  /// Applies several modules as one, whose results lie side by side.
  Expr linear(Expr x, int64_t inputs, const std::vector<LinearModule>& modules,
              bool is_transposed = false);
  Expr norm(Expr x, const Norm& kind, const std::string& name, int64_t width);
  static Expr activate(Expr x, Activation activation);
  Values split(Expr x, const Ints& widths, int64_t axis = -1);
  /// Returns the input for the "key" or "value" of a cache, and adds it if it is new.
  Expr past(const CachedAttentionPart& part, const char* kind);
  /// Adds the cache's ports. `last_slots` and `total` are as GroupQueryAttention takes them.
  Expr attend(const Values& qkv, const CachedAttentionPart& part, Value* last_slots, Value* total);

  /// Returns all the rows of a matrix as blocks.
  ops::BlockRows read_blocks(const ops::StoredMatrix& stored) const;

 private:
  /// Returns the codes and scales of a rounded matrix, as MatMulNBits takes them.
  const Values& rounded(const ops::Projection& matrix);

  const WeightFiles* weights_;
  GraphStyle style_;
  Model model_;
  Builder builder_;
  std::map<Values, Values> rounded_;
};

}  // namespace onward::generation
