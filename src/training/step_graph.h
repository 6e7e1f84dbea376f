// A step's graph while it is built, with the names that a Session will know its ports by.
#pragma once

#include "graph/builder.h"
#include "runtime/session.h"

namespace onward::training {

/// Onward's own inputs and variables start with this.
constexpr std::string_view kOwnPrefix = "onward/";

struct StepGraph {
  explicit StepGraph(Model source) : model(std::move(source)), b(*model.graph) {}

  /// Adds a float64 vector that each run feeds.
  Expr add_feed(const std::string& name, int64_t size);
  /// Adds a variable of the shape and type of `like`, which is an input.
  Expr add_variable(const std::string& name, const Value& like);
  void update(const std::string& variable, Value* value) { updates.emplace_back(variable, value); }

  /// The graph's outputs become the session's. Inputs that nothing reads are dropped.
  std::unique_ptr<Session> compile(SessionConfig config) &&;

  Model model;
  Builder b;
  /// The inputs that come from a State.
  std::set<std::string> variables;
  std::vector<std::pair<std::string, Value*>> updates;
};

}  // namespace onward::training
