// All that a user can say about how to train. docs/training.md has the meanings.
#pragma once

#include <cmath>
#include <filesystem>
#include <map>
#include <optional>

#include "graph/attribute.h"

namespace onward::training {

enum class Pooling : uint8_t { kMean, kFirst, kNone };

struct LossSettings {
  enum class Kind : uint8_t {
    kOutput,
    kGraph,
    kCrossEntropy,
    kMse,
    kL1,
    kBceWithLogits,
    kNextToken,
    kContrastive,
  };

  Kind kind = Kind::kOutput;
  std::vector<double> class_weights = {};
  int64_t ignore_index = -100;
  std::optional<int64_t> axis = {};
  double label_smoothing = 0;
  double temperature = 0.05;
  Pooling pooling = Pooling::kMean;
  /// This is the file of the loss's graph. If the path is empty, the bytes hold the graph.
  std::filesystem::path path = {};
  std::string bytes = {};
};

struct HeadSettings {
  int64_t outputs;
  Pooling pooling;
  /// This names an input. By default it is "attention_mask", if there is one.
  std::optional<std::string> mask;
  /// Says whether it takes the place of the model's last layer, if that is a linear one.
  bool replaces = true;
};

struct LoraSettings {
  int64_t rank = 16;
  double alpha = 32;
  std::optional<double> dropout = {};
  /// These patterns choose the modules. If there are none, all but the last layer are adapted.
  Strings targets = {};
  /// Unless this is empty, the adapter in that folder is the start, and has its own rank, alpha and
  /// modules.
  std::filesystem::path path = {};
  /// A saved adapter gives this as the name of its model.
  std::string base_model = {};
};

/// This is the learning rate where none is given, unless the model is pretrained.
constexpr double kUsualRate = 1e-3;

/// Hyperparameters are what a group of parameters may have for itself.
struct Hyperparameters {
  double rate = kUsualRate;
  /// Says whether the rate was left for the trainer to choose.
  bool has_default_rate = true;
  double weight_decay = 0;
  double momentum = 0;
  double alpha = 0.9;
  double beta = 0.999;
  double epsilon = 1e-8;

  double rate_or(double usual) const { return has_default_rate ? usual : rate; }
};

struct OptimizerSettings {
  enum class Kind : uint8_t { kSgd, kAdam, kAdamW, kLamb };

  struct Group : Hyperparameters {
    Strings parameters;
  };

  Kind kind = Kind::kAdamW;
  /// A weight belongs to the first group that matches it. The last has no patterns, and takes the
  /// rest.
  std::vector<Group> groups = {{}};
  bool is_nesterov = false;
  bool corrects_bias = true;
  bool decays_after_step = false;  ///< That is Hugging Face's rule.
  double min_ratio = 0;
  double max_ratio = HUGE_VAL;
};

struct ScheduleSettings {
  enum class Kind : uint8_t { kConstant, kLinear, kCosine, kPolynomial };

  Kind kind = Kind::kConstant;
  double total_steps = 0;
  double warmup_steps = 0;
  double cycles = 0.5;
  double end_rate = 1e-7;
  double power = 1;
};

/// A fixed scale has no room to move.
struct LossScaleSettings {
  double initial = 1;
  int64_t window = 2000;
  double least = 1;
  double most = 1;
};

struct ParallelSettings {
  bool shards_optimizer = false;
  int stages = 1;
  int64_t micro_batches = 1;
  /// These are the values that end each stage but the last. If there are none, Onward chooses.
  std::vector<Strings> cuts;
  double bucket_mib = 4;
  /// Each wait for other ranks may last this many seconds.
  double timeout = 1800;
};

struct Settings {
  LossSettings loss;
  std::string output;
  Strings extra_outputs;
  std::optional<HeadSettings> head;
  std::optional<LoraSettings> lora;
  /// It is "int8" or "int4", to round a language model's safetensors as they load.
  std::optional<std::string> quantize;
  std::optional<Strings> trainable;
  Strings frozen;
  OptimizerSettings optimizer;
  ScheduleSettings schedule;
  std::optional<double> max_gradient_norm;
  int64_t accumulation_steps = 1;
  /// The operands of products are rounded to this type.
  DType precision = DType::kFloat32;
  LossScaleSettings loss_scale;
  bool recomputes = false;
  /// These are users' gradients, as `gradient_rules` takes them.
  std::map<std::string, std::string> gradients;

  std::optional<ParallelSettings> parallel;
  /// Holds each setting as it was written, by its path, for ranks to compare.
  std::map<std::string, std::string> given;

  bool predicts_tokens() const { return loss.kind == LossSettings::Kind::kNextToken; }
  bool is_mixed() const { return precision != DType::kFloat32; }
};

/// Reads settings from a JSON object, which is how each language passes them. Throws, naming the
/// key, if one is unknown or out of range.
Settings parse_settings(std::string_view json);

}  // namespace onward::training
