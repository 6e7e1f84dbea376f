// The weights that do not train, held once for all of a trainer's sessions.
#pragma once

#include "adapters/products.h"
#include "base/memory/safetensors.h"
#include "onnx/messages.h"
#include "runtime/session.h"

namespace onward::training {

/// A matrix that only products and lookups read is held in the layout of the CPU's kernels alone,
/// and is read back from that when it is needed. Copies of this class share their tensors.
class FrozenWeights {
 public:
  /// Until `pack`, the tensor may be a view of a file.
  void add(const std::string& name, Tensor tensor) { plain_[name] = std::move(tensor); }
  bool has(const std::string& name) const {
    return plain_.contains(name) || packed_.contains(name);
  }
  /// Returns it as the file stores it.
  Tensor value(const std::string& name) const;
  bool has_packed_matrices() const { return !matrices_.empty(); }
  size_t held_bytes() const;

  /// Packs the matrices of the model's products, of which `model` is an import that is used up.
  /// Quantized ones are taken out of `message`. No tensor is a view afterwards.
  void pack(Model model, onnx::GraphMessage& message, const SessionConfig& config);
  /// Stops using the packed matrices that these weights are part of.
  void unpack(FunctionRef<bool(const std::string&)> is_wanted);

  /// Gives a graph those that are `wanted`: as initializers, or as inputs if they are packed.
  void declare(onnx::GraphMessage& graph, FunctionRef<bool(const std::string&)> is_wanted) const;
  /// Has the products and lookups of that graph's import read packed matrices, and removes those
  /// inputs.
  void bind(Model& model, const std::vector<adapters::Product>& products) const;
  Strings names() const;

 private:
  /// A matrix is known by the names of its parts, and by whether they are transposed.
  using Key = std::pair<Strings, bool>;

  /// A Part is a tensor that exists only as some rows of a packed matrix.
  struct Part {
    Key matrix;
    int64_t first_row;
    DType dtype;
    Shape shape;
  };

  std::optional<ops::StoredMatrix> as_stored(const adapters::Product& product) const;
  void replace_readers(Graph& graph, const std::vector<adapters::Product>& products) const;

  Tensors plain_;
  std::map<std::string, Part> packed_;
  std::map<Key, ops::StoredMatrix> matrices_;
  std::shared_ptr<MatrixPacker> packer_;
  int threads_ = 1;
};

/// Hashes a tensor's bytes. Checkpoints hold such hashes, so this must never change.
uint64_t content_hash(const Tensor& tensor);

}  // namespace onward::training
