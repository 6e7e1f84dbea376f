// What a model is to be quantized to, and with which data.
#pragma once

#include <filesystem>

#include "runtime/session.h"

namespace onward::quantization {

enum class Format : uint8_t { kInt8, kInt4, kFloat16, kBFloat16 };

/// An Example holds the inputs for one run.
struct Example {
  /// Errors call it by this name.
  std::string name;
  std::map<std::string, Datum, std::less<>> feeds;
};

struct Job {
  Format format = Format::kInt8;
  /// The result's `Agreement::error` may be this large.
  double tolerance = 0;
  /// Unless this is empty, the model is a language model, and this output has its logits.
  std::string logits;
  /// Leaves all activations in float32, so that only the file shrinks.
  bool is_weights_only = false;
  /// Has each layer's error measured, even if none needs to be spared.
  bool measures_layers = false;

  /// The examples before this number only check the result. The rest calibrate it.
  size_t held_out = 0;
  size_t example_count = 0;
  std::function<Example(size_t)> example;
  /// Random inputs show which channels have outliers, but not how large real ones get.
  bool is_made_up = false;

  /// It must have the CPU's provider alone, and a number of threads.
  SessionConfig session;
  /// What would make memory grow with the data is kept in this folder.
  std::filesystem::path scratch;
  /// This is told what is being done, and which share of that is complete. It may throw.
  std::function<void(std::string_view, double)> progress;
  /// This is as in RunOptions.
  std::function<void()> poll;

  bool is_language_model() const { return !logits.empty(); }
  bool has_calibration_data() const { return example_count > held_out && !is_made_up; }
  void report(std::string_view action, size_t done, size_t total) const {
    if (progress) progress(action, static_cast<double>(done) / static_cast<double>(total));
  }
};

}  // namespace onward::quantization
