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
  bool matches(const Strings& patterns) const;
};

inline bool can_be_weight(DType dtype) { return is_float(dtype) && info(dtype).bits >= 16; }

/// Returns whether a name fits a pattern, in which `*` stands for any text and `?` for any one
/// character.
bool matches_glob(std::string_view name, std::string_view pattern);

/// `initializers` are constants of the graph. Those that are no weights are left out. A pattern may
/// also match only the weights that a head has `replaced`.
std::vector<Weight> choose_weights(const Values& initializers, const Settings& settings,
                                   const Strings& head, const std::vector<Weight>& replaced);

/// Returns how many quantized weights a constant holds.
int64_t count_quantized(const Value& constant);

/// Throws if a pattern matches none of the weights, nor any of `others`. `role` says where it was
/// given.
void require_matches(const Strings& patterns, const std::vector<Weight>& weights,
                     std::string_view role, const std::vector<Weight>& others = {});

}  // namespace onward::training
