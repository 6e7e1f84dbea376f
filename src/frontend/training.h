#pragma once

#include "frontend/options.h"
#include "training/trainer/trainer.h"

namespace onward::frontend {

/// Makes the config for this rank. The ranks of a machine take its GPUs in turn, unless the options
/// name a device.
SessionConfig trainer_config(const Options& options, const training::Settings& settings);

}  // namespace onward::frontend
