// Which of a model's initializers are weights, and which of those train.
#pragma once

#include "graph/graph.h"
#include "training/settings.h"

namespace onward::training {

struct Weight {
  enum class Role : uint8_t {
    kTrained,
    kFrozen,
    kStatistic,  ///< It is a BatchNorm's mean or variance, which follows the batches.
  };

  std::string name;
  /// Patterns match these too: the name that it probably had before an exporter transposed it, and
  /// the names of its copies.
  Strings aliases;
  DType stored_dtype;
  Shape shape;
  Role role = Role::kFrozen;

  /// Narrower floats have a float32 master copy.
  DType dtype() const { return stored_dtype == DType::kFloat64 ? stored_dtype : DType::kFloat32; }
  /// In a pattern, `*` stands for any text and `?` for any one character.
  bool matches(const Strings& patterns) const;
};

inline bool can_be_weight(DType dtype) { return is_float(dtype) && info(dtype).bits >= 16; }

/// `initializers` are constants of the graph. Those that are no weights are left out.
std::vector<Weight> choose_weights(const Values& initializers, const Settings& settings);

/// Returns the constant that is added to the first product that reads this weight. The result is
/// null if there is none.
const Value* bias_of(const Value& weight);

/// Throws if a pattern matches none of the weights. `role` says where it was given.
void require_matches(const Strings& patterns, const std::vector<Weight>& weights,
                     std::string_view role);

}  // namespace onward::training
