// Checking a provider against the CPU on the user's own machine. It needs no file and no network.
#pragma once

#include "runtime/provider.h"

namespace onward::check {

/// A Piece counts the nodes of one operator whose work was done in the same way.
struct Piece {
  std::string op;
  /// Libraries, and kernels of ours, in the order of their launch. Where a provider does not say,
  /// this has its name.
  Strings by;
  /// Says why a library did not do the work, where there is a library for such work.
  std::string refusal = {};
  int nodes = 1;
};

struct Result {
  std::string name;
  DType dtype;
  /// Says why the case failed. It is empty if it passed.
  std::string failure = {};
  /// This is the largest error, as a share of its output's largest number.
  double error = 0;
  /// A benchmark's times are medians, and include the copies of inputs and outputs.
  std::optional<double> milliseconds = {};
  std::optional<double> cpu_milliseconds = {};
  std::vector<Piece> work = {};
};

struct Options {
  /// Without this, the models are tiny and nothing is timed.
  bool benchmarks = true;
  /// Makes a node that falls back to the CPU a failure.
  bool strict = true;
};

/// Runs the cases on `providers`, which ends with the CPU's. A case also fails if a library refuses
/// work that it should have done. No case starts after seven minutes; those left are failures.
void check_providers(const Providers& providers, Options options,
                     FunctionRef<void(const Result&)> report);

}  // namespace onward::check
