// What a model's weights and last layer say about how to train it.
#pragma once

#include "onnx/onnx.h"
#include "training/settings.h"

namespace onward::training {

/// Returns whether these constants have been trained, rather than drawn at random.
bool looks_pretrained(const Values& constants);

/// Returns the learning rate for a model with these constants, where the user has given none.
double default_rate(const Values& constants, const Settings& settings);

struct Survey {
  bool is_pretrained = false;
  /// If the output is that of a linear layer, this is how many scores it gives. Otherwise it is 0.
  int64_t classes = 0;
};

/// `output` is as in the settings.
Survey survey(const onnx::Source& source, const onnx::LoadOptions& options,
              std::string_view output);

}  // namespace onward::training
