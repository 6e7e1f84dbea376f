// A model, optimized and compiled for some providers.
#pragma once

#include <map>

#include "graph/model.h"
#include "runtime/placement.h"
#include "runtime/program.h"

namespace onward {

class Outline;

/// A Variable is an input or initializer that keeps its value from run to run, in a State.
struct Variable {
  std::string name;
  /// This output becomes its new value at the end of each run. It is empty if runs only read the
  /// variable.
  std::string update = {};
};

struct SessionConfig {
  Providers providers;
  OptimizationLevel level = OptimizationLevel::kAll;
  /// One run may use at most this many threads. 0 stands for as many as the machine has cores.
  int threads = 0;
  Precision precision = Precision::kFloat32;
  Logger logger = {};
  std::vector<Variable> variables = {};
  /// Names of rewrite rules to leave out.
  std::set<std::string, std::less<>> disabled_rules = {};
  /// Makes it an error for a node to fall back to the CPU.
  bool strict_providers = false;
  /// Has the CPU treat subnormal floats as zero while a run lasts.
  bool flushes_subnormals = false;
  /// Computes each exact Gelu by the approximation with tanh.
  bool approximates_gelu = false;
  /// A product with weights behind a DequantizeLinear becomes a MatMulNBits of this
  /// 'accuracy_level'.
  int64_t weight_accuracy_level = 0;
  /// Unless it is null, this arena limits all the tensors on the host but those given to the
  /// caller.
  std::shared_ptr<Arena> memory = nullptr;
  /// This is as in RewriteOptions. What it throws ends the loading.
  std::function<void(size_t)> report_packed = nullptr;
};

/// Returns whether a provider can multiply in the precision that was asked for.
bool has_precision(const SessionConfig& config);

bool runs_on_host(const SessionConfig& config);

/// A State is all that changes as a session runs. The caller owns it, and gives it to one run at a
/// time. Sessions whose variables have the same names may share one.
///
/// A variable is updated in place, and extended in place, unless a copy of its tensor is held
/// elsewhere. A run that fails leaves alone the variables whose updates it had not reached.
/// One that has reached an update can no longer be stopped.
class State {
 public:
  /// Returns the variable's value, on whichever device updates it. Throws if it has no value yet.
  const Tensor& get(std::string_view name) const;
  void set(std::string_view name, const Tensor& value);

 private:
  friend class Session;

  std::map<std::string, Datum, std::less<>> values_;
};

struct Feed {
  std::string_view name;
  Datum value;
};

/// A Session is immutable, so any number of threads may run it at once. It never touches the
/// model's file again.
class Session {
 public:
  Session(Model model, SessionConfig config);

  /// Those with a default value need not be fed. Variables and their updates are not listed.
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const Metadata& metadata() const { return metadata_; }
  const Environment& environment() const { return environment_; }
  /// Returns what really runs: the graph after optimization and lowering.
  const Graph& graph() const { return *compiled_->graph; }
  const std::vector<Placement>& placements() const { return compiled_->placements; }

  bool has_input(std::string_view name) const { return input_indices_.contains(name); }
  /// Each throws, listing the names there are, if there is no such port.
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;

  /// Holds the model's initial value for each variable that has one.
  State create_state() const;

  /// Returns all outputs. They share no storage with anything else. The feeds are only read, and
  /// may be on any device.
  ///
  /// An output that has a target is written there, and the target is returned in its place. If any
  /// target has the wrong type or shape, the run throws and writes none. A run that fails in
  /// another way may have written some.
  std::vector<Datum> run(std::span<const Feed> feeds, const RunOptions& options = {},
                         State* state = nullptr, std::span<const Target> targets = {}) const;

 private:
  struct Compiled {
    std::unique_ptr<Graph> graph;
    std::unique_ptr<Program> program;
    std::vector<Placement> placements;
    std::shared_ptr<const Outline> outline;
  };

  void mark_variables(Model& model);
  std::unique_ptr<Compiled> compile(std::unique_ptr<Graph> graph) const;
  const Compiled& overridable() const;
  const Datum* variable_input(size_t i, State* state, int device) const;

  SessionConfig config_;
  Environment environment_;
  Metadata metadata_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<Port> variables_;
  std::map<std::string, size_t, std::less<>> input_indices_;

  /// Treats default values as constants.
  std::unique_ptr<Compiled> compiled_;
  /// Treats them as inputs. It is compiled by the first run that feeds one.
  mutable std::unique_ptr<Compiled> overridable_;
  std::unique_ptr<Graph> overridable_source_;
  mutable Mutex overridable_mutex_;
};

/// Runs the passes that the config's level asks for. Returns the options that they ran with.
RewriteOptions run_portable_passes(Graph& graph, const SessionConfig& config);

/// Applies the portable optimizations alone, leaving a model that can be saved as standard ONNX.
void optimize_model(Model& model, const SessionConfig& config);

}  // namespace onward
