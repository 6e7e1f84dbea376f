// A model's file, kept apart from its weights. It can be imported again and again, and written out
// with new weights among its own nodes.
#pragma once

#include "training/checkpoint.h"
#include "training/file_edits.h"
#include "training/frozen_weights.h"
#include "training/head.h"
#include "training/lora.h"
#include "training/ties.h"

namespace onward::training {

struct ModelSource {
  onnx::Source source;
  /// Unless this is null, it builds the model from those `files`, and the source only names it.
  std::function<onnx::ModelMessage()> build = nullptr;
  std::vector<std::filesystem::path> files = {};
};

/// A Variant says how a model differs from the one that its settings give. A state that is loaded
/// decides that, since it goes on as it was trained.
struct Variant {
  /// Two kinds of initializer may or may not be weights of their own, and these are not. A copy of
  /// a tied weight usually is not, and a subgraph's weight usually is.
  std::set<std::string> omitted;
  /// These frozen weights do not have the values of the model's file.
  std::set<std::string> changed = {};

  bool operator==(const Variant&) const = default;
};

class TrainableModel {
 public:
  /// Puts the variables' values into `initial`, perhaps as views of the source. Nothing else needs
  /// the source afterwards. `random` starts a new head, and an adapter.
  TrainableModel(const ModelSource& source, const onnx::LoadOptions& options,
                 const Settings& settings, const SessionConfig& config, RandomStream random,
                 Tensors& initial);

  /// Returns the weights that are variables of its sessions.
  const std::vector<Weight>& weights() const { return weights_; }
  /// Returns those, and the frozen weights that are constants.
  const std::vector<Weight>& all_weights() const { return all_weights_; }
  /// Returns whether a weight is frozen as the file has it, so that a checkpoint can leave it out.
  bool is_implied(const Weight& weight) const;
  size_t constant_bytes() const { return frozen_.held_bytes(); }

  const AddedHead& head() const { return head_; }
  /// Returns the weights of the layer that the head has replaced.
  std::vector<Weight> replaced_weights() const;
  const std::optional<Lora>& lora() const { return lora_; }
  double default_rate() const { return default_rate_; }
  /// PyTorch divides a running variance by one less than ONNX does.
  bool is_from_pytorch() const { return message_.metadata.producer_name == "pytorch"; }

  const Variant& variant() const { return variant_; }
  /// Returns the variant that a state is of. Unless `strict`, what it does not say stays as it is.
  Variant variant_of(const Tensors& state, bool strict) const;
  /// `weights` are the variables' present values, here and below.
  TrainableModel as(Variant variant, const Tensors& weights) const;
  /// Returns the model with its head on top of the layer that it has replaced.
  TrainableModel with_stacked_head(const Tensors& weights, const SessionConfig& config,
                                   RandomStream random, Tensors& initial) const;
  /// Returns it with no packed matrices, so that its imports can be saved.
  TrainableModel unpacked() const;
  Tensor value_of(const Weight& weight, const Tensors& weights) const;

  /// Imports the model for evaluation, with the variables as its last inputs. If it is
  /// `as_exported`, it lacks any loss of its own.
  Model import(bool as_exported = false) const;
  /// `metadata` is added to the file's own.
  void save(const std::filesystem::path& path, const Tensors& weights,
            const std::map<std::string, std::string>& metadata) const;
  /// Hashes all of the model but the weights.
  uint64_t fingerprint() const;
  /// Hashes the implied weights that a state lacks, and the quantized ones under an adapter.
  uint64_t hash_beside(const Tensors& state) const;

 private:
  void separate_weights(const onnx::Source& source, Tensors& initial);
  void list_weights();
  bool is_weight(const std::string& name) const;
  /// Does the part of `import` before the adapter and the packed matrices. It has these variables.
  Model import_with(const std::vector<Weight>& variables, bool as_exported) const;
  void drop_loss(onnx::ModelMessage& message) const;
  std::vector<adapters::Product> products_in(Model& model) const;
  onnx::ModelMessage with_weights(const Tensors& weights) const;

  std::shared_ptr<const OpRegistry> ops_;
  Settings settings_;
  int threads_;
  /// Says whether frozen weights are constants, and not variables that no step updates.
  bool has_constants_;
  /// It lacks the main graph's weights, and has those of subgraphs as the file did.
  onnx::ModelMessage message_;
  AddedHead head_;
  std::optional<Lora> lora_;
  double default_rate_ = kUsualRate;
  /// Holds each initializer that could be a weight of its own.
  std::vector<Weight> stored_;
  Ties ties_;
  /// Holds the file's values of the subgraphs' weights.
  Tensors nested_;
  /// Holds the file's values of the frozen weights that no variable has.
  FrozenWeights frozen_;
  /// Holds a hash of the file's value for each weight that can be implied.
  std::map<std::string, uint64_t> hashes_;
  uint64_t codes_hash_ = 0;
  Variant variant_;
  std::vector<Weight> all_weights_;
  std::vector<Weight> weights_;
};

}  // namespace onward::training
