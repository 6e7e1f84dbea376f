// A step's graph while it is built, with the names that a Session will know its ports by.
#pragma once

#include "graph/builder.h"
#include "runtime/session.h"

namespace onward::training {

/// Onward's own inputs and variables start with this.
constexpr std::string_view kOwnPrefix = "onward/";

constexpr std::string_view kControlFeed = "onward/control";

/// Controls are the numbers that steer one run of a training step.
struct Controls {
  double loss_scale = 1;
  /// Gradients are multiplied by this, as they are accumulated or else as they are applied.
  double gradient_factor = 1;
  /// This is 1 on the first batch of an accumulation, and otherwise 0.
  double starts_step = 1;
  double ends_step = 1;
  /// Where the run has only some of a batch's rows, this is their share.
  double row_share = 1;
  /// These are the counts that the loss needs of the whole batch.
  std::vector<double> totals = {};

  Feed feed() const;
};

struct StepGraph {
  explicit StepGraph(Model source) : model(std::move(source)), b(*model.graph) {}

  Graph& graph() const { return *model.graph; }

  /// Adds an input that each run feeds.
  Expr add_feed(const std::string& name, DType dtype, const Shape& shape);
  Expr add_variable(const std::string& name, DType dtype, const Shape& shape);
  /// Returns one of the controls, as a float64 scalar.
  Expr control(double Controls::*which);
  /// Likewise returns one of `Controls::totals`.
  Expr total(size_t index);
  Expr flag(double Controls::*which) { return control(which).cast(DType::kBool); }
  void update(const std::string& variable, Value* value) { updates.emplace_back(variable, value); }

  /// Applies a pass that may replace values, and keeps the updates alive and up to date.
  void transform(FunctionRef<void(Graph&)> pass);
  /// The graph's outputs become the session's. Inputs that nothing reads are dropped.
  std::unique_ptr<Session> compile(SessionConfig config) &&;

  Model model;
  Builder b;
  /// Holds the inputs that come from a State.
  std::map<std::string, Value*> variables;
  std::vector<std::pair<std::string, Value*>> updates;
  /// Says whether the portable passes have seen the graph.
  bool is_optimized = false;
};

/// Runs it with those of the feeds that it takes.
std::vector<Datum> run_step(const Session& session, std::span<const Feed> batch,
                            std::vector<Feed> more, const RunOptions& options, State& state);

}  // namespace onward::training
