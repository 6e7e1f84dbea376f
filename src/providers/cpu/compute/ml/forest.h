// Ensembles of decision trees.
#pragma once

#include <vector>

#include "base/numbers/dtype.h"
#include "base/shape.h"
#include "base/system/thread_pool.h"

namespace onward::cpu {

/// A ForestSpec is an ensemble as a file describes it. Trees may share branches and leaves.
struct ForestSpec {
  // Both are numbered as in ONNX's TreeEnsemble.
  enum class Test : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember };
  enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

  /// A Link is the index of a branch, or the complement (~) of a leaf's.
  using Link = int64_t;

  struct Branch {
    Test test;
    bool nan_passes;
    int64_t feature;
    double threshold;
    Link if_true;
    Link if_false;
    std::vector<double> members = {};
  };
  struct Vote {
    int64_t target;
    double weight;
  };

  /// Every link leads somewhere, and every vote is for one of the targets.
  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<Vote>> leaves;
  int64_t targets = 0;
  Aggregate aggregate = Aggregate::kSum;
  std::vector<double> base;  ///< There is one base value for each target, or none at all.
};

/// ForestRows holds row-major features, and room for each row's scores.
struct ForestRows {
  int64_t count;
  int64_t width;
  DType dtype;
  const std::byte* features;
  DType score_dtype;  ///< It is float32 or float64.
  std::byte* scores;
};

/// A Forest is an ensemble laid out for speed. A row's votes are always counted in the order of the
/// trees, so its scores depend neither on the batch nor on the threads.
class Forest {
 public:
  /// Compares and adds in `dtype`, which is float32 or float64. Throws if a tree has a cycle.
  static std::unique_ptr<const Forest> make(const ForestSpec& spec, DType dtype);

  Forest() = default;
  Forest(const Forest&) = delete;
  Forest& operator=(const Forest&) = delete;
  virtual ~Forest() = default;

  /// Rows must be at least this wide.
  virtual int64_t features() const = 0;
  virtual void score(const ForestRows& rows, Team& team) const = 0;
};

}  // namespace onward::cpu
