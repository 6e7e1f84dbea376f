// What the tests share: random numbers, and building and running small graphs.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "graph/builder.h"
#include "providers/cpu/provider.h"
#include "runtime/session.h"

namespace onward::testing {

/// A Random is seeded from ONWARD_TEST_SEED, or else by chance. It prints its seed.
class Random {
 public:
  Random();

  /// Draws from `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high);
  bool flip() { return between(0, 1) == 1; }
  int64_t pick(const Ints& options) { return options[between(0, std::ssize(options) - 1)]; }
  /// Draws a size that is mostly next to a multiple of some vector's or tile's width.
  int64_t awkward(int64_t limit);
  /// Draws float32 numbers uniformly from `-limit` to `limit`.
  Tensor tensor(const Shape& shape, float limit = 1);

 private:
  std::mt19937_64 engine_;
};

/// A TestGraph is a graph under construction, with the values to feed it.
class TestGraph {
 public:
  TestGraph();

  /// Adds an input that is fed `value`. Its dimensions are left open.
  Expr input(Tensor value, std::string name = {});
  /// Names it, for `Variable::update`.
  void output(Value* value, std::string name = {});

  /// Returns a subgraph for If or Loop, whose inputs are like `inputs`.
  static Subgraph subgraph(std::string name, const std::vector<Facts>& inputs,
                           const std::function<Values(Builder&, const Values&)>& body);

  Model model() const;
  /// Makes a session, on the CPU unless providers are given.
  std::unique_ptr<Session> session(SessionConfig config = {}) const;
  std::vector<Feed> feeds() const;
  std::vector<Tensor> run(SessionConfig config = {}) const;

 private:
  std::unique_ptr<Graph> graph_;
  std::vector<std::pair<std::string, Tensor>> feeds_;
  Strings output_names_;

 public:
  Builder b;
};

std::vector<Tensor> tensors_of(const std::vector<Datum>& results);

/// Returns the operators of a graph, in order, joined by spaces.
std::string ops_of(const Graph& graph);

/// Returns whether each element is within `tolerance` times the larger of `floor` and its expected
/// size. NaN and infinity must match exactly.
::testing::AssertionResult is_close(const Tensor& actual, const std::vector<double>& expected,
                                    double tolerance, double floor = 1);

/// Returns whether `work` throws an Error with this code, whose message holds `part`.
::testing::AssertionResult fails_with(ErrorCode code, std::string_view part,
                                      const std::function<void()>& work);

}  // namespace onward::testing
