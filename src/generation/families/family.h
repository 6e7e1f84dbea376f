// Models that come as a config.json and safetensors, whose graphs Onward builds itself. Each graph
// has the inputs and outputs that an export would.
#pragma once

#include "generation/families/settings.h"
#include "generation/families/weight_files.h"
#include "graph/model.h"

namespace onward::generation {

/// A graph that has other rotary angles for long sequences gives this name to the test for those.
constexpr const char* kLongContextTest = "is_long_context";

struct GraphStyle {
  /// For the CPU, weights are left as views of their files. Other devices get standard operators
  /// where they can run those, and a file gets nothing else.
  enum class Target : uint8_t { kCpu, kDevice, kFile };

  Target target;
  /// The weights of products are rounded to this many bits, unless it is 0.
  int bits = 0;
  int threads = 1;
  /// This is as in RewriteOptions.
  std::function<void(size_t)> report_packed = nullptr;
  /// This is the type of the activations and the cache. Logits are float32 in the end.
  DType activations = DType::kFloat32;
};

class Family {
 public:
  virtual ~Family() = default;

  /// Throws, naming the cause, if Onward lacks the family or something that the config asks for.
  static std::shared_ptr<const Family> of(const Json& config);

  /// Returns the "model" of a genai_config.json, without the ids of tokens. It names the files that
  /// a conversion writes.
  virtual Json describe() const = 0;
  /// Builds the graph for one of the files that `describe` names.
  virtual Model build(std::string_view file, const WeightFiles& weights,
                      const GraphStyle& style) const = 0;
};

}  // namespace onward::generation
