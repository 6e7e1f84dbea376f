// Running one model two ways, to find where they part.
#pragma once

#include "runtime/session.h"

namespace onward {

struct Difference {
  std::string value;
  /// This is the largest difference, as a share of the reference's largest finite number. It is
  /// infinite if the two differ in shape, in a NaN, or in anything that is not a float.
  double error = 0;
  std::string detail;
  /// Two tensors of floats have this, unless one is all zeros or holds a number that is not finite.
  std::optional<double> cosine = {};
};

/// It names no value.
Difference difference(const Datum& expected, const Datum& actual);

/// A quantized value's code `q` stands for the real number `(q - zero) * scale`.
struct Coding {
  double scale = 1;
  double zero = 0;
};

/// A value that is not quantized has none. If the scale is not one constant, each code stands for
/// itself, which still lets a difference of one step count as small.
std::optional<Coding> coding_of(const Value& value);

/// Returns the numbers that the codes stand for, or the datum itself if there is no coding.
Datum real_numbers(Datum datum, const std::optional<Coding>& coding);

struct Comparison {
  struct Culprit {
    std::string node;
    std::string op;
    Difference difference;
  };

  std::vector<Difference> outputs;
  /// This is set if an output differs by more than the tolerance.
  std::optional<Culprit> first;
};

/// Making every value an output would undo the fusions that are under suspicion. So the search runs
/// ever shorter beginnings of the graph instead, whose outputs are just the values that the rest
/// needs, and names the node at which they start to differ. For a fusion, that is its last node.
///
/// Quantized values are judged as real numbers. It resets the process's random seed.
Comparison compare_runs(const Model& model, std::span<const Feed> feeds,
                        const SessionConfig& reference, const SessionConfig& candidate,
                        double tolerance);

}  // namespace onward
