// Checking a provider against the CPU on the user's own machine. It needs no file and no network.
#pragma once

#include "runtime/provider.h"

namespace onward::check {

struct Result {
  std::string name;
  DType dtype;
  /// Empty if it passed.
  std::string failure = {};
  /// The largest, as a share of its output's largest number.
  double error = 0;
  /// Medians, for a benchmark. They include the copies of inputs and outputs.
  std::optional<double> milliseconds = {};
  std::optional<double> cpu_milliseconds = {};
};

struct Options {
  /// Without this, the models are tiny and nothing is timed.
  bool benchmarks = true;
  /// Makes a node that falls back to the CPU a failure.
  bool strict = true;
};

/// `providers` ends with the CPU's. No case starts after seven minutes; those left are failures.
void check_providers(const Providers& providers, Options options,
                     FunctionRef<void(const Result&)> report);

}  // namespace onward::check
