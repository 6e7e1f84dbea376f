// Part of a step's graph, as a graph of its own.
#pragma once

#include "passes/needed_nodes.h"
#include "training/step_graph.h"

namespace onward::training {

/// Returns the name of an excerpt's input.
std::string given_name(std::string_view kind, size_t index);

/// Feeds for such inputs.
class NamedFeeds {
 public:
  void add(std::string_view kind, size_t index, Datum value) {
    feeds_.push_back({names_.emplace_back(given_name(kind, index)), std::move(value)});
  }
  template <class Range>
  void add_all(std::string_view kind, const Range& values) {
    for (size_t i = 0; const auto& value : values) add(kind, i++, value);
  }
  const std::vector<Feed>& all() const { return feeds_; }

 private:
  std::list<std::string> names_;
  std::vector<Feed> feeds_;
};

/// Copies what computes `outputs` and `effects` from the values that are `given`, which become its
/// first inputs, named by their `kind` and index. The inputs of `whole` that it needs follow.
StepGraph excerpt(const StepGraph& whole, const Values& outputs, const NodeSet& effects = {},
                  const Values& given = {}, std::string_view kind = {});

/// Adds an input of which is known what is known of `like`.
Value* add_like(StepGraph& step, const std::string& name, Facts like);

}  // namespace onward::training
