// A model's file, kept apart from its weights. It can be imported again and again, and written out
// with new weights among its own nodes.
#pragma once

#include "base/random.h"
#include "onnx/messages.h"
#include "training/checkpoint.h"
#include "training/weights.h"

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

  /// For evaluation, with the weights as its last inputs.
  Model import() const;
  void save(const std::filesystem::path& path, const Tensors& weights) const;
  /// Of all but the weights.
  uint64_t fingerprint() const;

 private:
  void separate_weights(const Settings& settings, const onnx::Source& source, Tensors& initial);

  std::shared_ptr<const OpRegistry> ops_;
  onnx::ModelMessage message_;
  std::vector<Weight> weights_;
};

/// The place of the output with this name. If that is empty, there must be just one.
size_t choose_output(const std::vector<Port>& outputs, std::string_view name);

}  // namespace onward::training
