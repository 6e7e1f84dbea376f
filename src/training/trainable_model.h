// A model's file, kept apart from its weights. It can be imported again and again, and written out
// with new weights among its own nodes.
#pragma once

#include "base/numbers/random.h"
#include "onnx/messages.h"
#include "training/checkpoint.h"
#include "training/ties.h"

namespace onward::training {

class TrainableModel {
 public:
  /// Puts the weights into `initial`, perhaps as views of the source. Nothing else needs the source
  /// afterwards. `random` starts a new head.
  TrainableModel(const onnx::Source& source, const onnx::LoadOptions& options,
                 const Settings& settings, RandomStream random, Tensors& initial);

  const std::vector<Weight>& weights() const { return weights_; }
  /// PyTorch divides a running variance by one less than ONNX does.
  bool is_from_pytorch() const { return message_.metadata.producer_name == "pytorch"; }

  // Two kinds of initializer may or may not be weights of their own. A copy of a tied weight is
  // not, and a subgraph's weight is, unless a state that is loaded was trained otherwise.

  /// Returns the names of all the optional weights.
  Strings optional_weights() const;
  bool has_weight(const std::string& name) const;
  /// Returns this model, but with just those optional weights that are not `omitted`.
  TrainableModel without(std::set<std::string> omitted) const;
  /// Returns the value that an initializer has when the weights are these.
  Tensor value_of(const Weight& weight, const Tensors& weights) const;

  /// Imports the model for evaluation, with the weights as its last inputs.
  Model import() const;
  void save(const std::filesystem::path& path, const Tensors& weights) const;
  /// Hashes all of the model but the weights.
  uint64_t fingerprint() const;

 private:
  void separate_weights(const Settings& settings, const onnx::Source& source, Tensors& initial);
  void list_weights();

  std::shared_ptr<const OpRegistry> ops_;
  /// It lacks the main graph's weights, and has those of subgraphs as the file did.
  onnx::ModelMessage message_;
  /// Holds each initializer that could be a weight of its own.
  std::vector<Weight> stored_;
  Ties ties_;
  /// Holds the file's values of the subgraphs' weights.
  Tensors nested_;
  std::set<std::string> omitted_;
  Strings frozen_;
  std::vector<Weight> weights_;
};

/// The place of the output with this name. If that is empty, there must be just one.
size_t choose_output(const std::vector<Port>& outputs, std::string_view name);

}  // namespace onward::training
