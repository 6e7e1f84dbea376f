// A model that is made up in code, with what to feed it. The same code gives the same numbers.
#pragma once

#include "graph/builder.h"
#include "runtime/session.h"

namespace onward::check {

class Sample {
 public:
  Sample(DType dtype, bool is_full_size);

  /// Adds an input whose numbers are uniform from `low` to `high`.
  Expr input(const Shape& shape, double low = -1, double high = 1, std::optional<DType> of = {});
  /// Adds an input of whole numbers, from `low` to below `high`.
  Expr integers(const Shape& shape, int64_t low, int64_t high, DType of = DType::kInt64);
  Expr feed(const Tensor& value);
  /// Adds a constant whose numbers are uniform from `-limit` to `limit`.
  Expr weights(const Shape& shape, double limit);
  Tensor random(const Shape& shape, double low, double high, DType of);

  /// It keeps its value from run to run, until `update` gives it the next.
  Expr variable(const Tensor& initial);
  void update(Value* variable, Value* value);
  void output(const Values& values);

  /// Returns `full` in a benchmark, and `small` in a check, which must be quick on any device.
  int64_t size(int64_t full, int64_t small) const { return is_full_size_ ? full : small; }

  /// Returns the finished model, and adds its variables to `config`.
  Model model(SessionConfig& config) const;
  std::vector<Feed> feeds() const;
  State state() const;

 private:
  std::unique_ptr<Graph> graph_;
  bool is_full_size_;
  uint64_t draws_ = 0;
  std::vector<std::pair<std::string, Tensor>> feeds_;
  std::vector<std::pair<std::string, Tensor>> variables_;
  /// Holds for each of the graph's outputs, the variable that it updates, or nothing.
  Strings updated_;

 public:
  /// This is the type of its floats.
  const DType dtype;
  Builder b;
};

struct Case {
  std::string_view name;
  std::vector<DType> dtypes;
  void (*build)(Sample&);
};

/// Between them they use every kernel of the GPU providers.
std::vector<Case> operator_cases();
/// Returns cases that have the shapes of well-known models, and random weights.
std::vector<Case> model_cases();

}  // namespace onward::check
