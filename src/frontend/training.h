#pragma once

#include "frontend/options.h"
#include "training/trainer/trainer.h"

namespace onward::frontend {

/// Makes the config for this rank. The ranks of a machine take its GPUs in turn, unless the options
/// name a device.
SessionConfig trainer_config(const Options& options, const training::Settings& settings);

/// A folder is a language model's, with an export or with safetensors. Any other source is itself.
training::ModelSource model_to_train(const onnx::Source& source, const training::Settings& settings,
                                     const SessionConfig& session);

}  // namespace onward::frontend
