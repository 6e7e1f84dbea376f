#include "runtime/session.h"

#include <algorithm>

#include "base/system/os.h"
#include "base/system/subnormals.h"
#include "passes/passes.h"
#include "runtime/evaluation.h"
#include "runtime/feeds.h"
#include "runtime/outline.h"
#include "runtime/partition.h"
#include "runtime/regions.h"
#include "runtime/run_bracket.h"

namespace onward {
namespace {

Strings names_of(const std::vector<Port>& ports) {
  Strings names;
  for (const Port& port : ports) names.push_back(text("'{}'", port.name));
  return names;
}

/// A copy of whatever in `datum` is also someone else's, or counts against the host's limit.
Datum unshared(Datum datum, bool is_limited) {
  if (datum.is_tensor()) {
    const Tensor& tensor = datum.tensor();
    if (tensor.is_exclusive() && !(is_limited && tensor.is_on_host())) return datum;
    return tensor.copy_to(tensor.device().shared_from_this());
  }
  if (datum.is_map()) {
    const auto& [keys, values] = datum.map();
    return is_limited ? Map{keys.clone(), values.clone()} : Map{keys.owned(), values.owned()};
  }
  if (!datum.is_sequence()) return datum;
  bool needs_copies = is_limited;
  for (const Datum& item : datum.sequence())
    needs_copies |= !item.is_map() || !item.map().keys.is_owned() || !item.map().values.is_owned();
  if (!needs_copies) return datum;
  Datum::Sequence items;
  for (const Datum& item : datum.sequence()) items.push_back(unshared(item, is_limited));
  return items;
}

void log_adaptations(const Provider& provider, const Logger& logger) {
  const auto note = [&](bool is_supported, std::string_view feature, std::string_view instead) {
    if (is_supported) return;
    logger.write(Severity::kInfo, "{} does not support {}, so {}", provider.name(), feature,
                 instead);
  };
  const ProviderFeatures features = provider.features();
  note(features.memory_pattern, "memory patterns", "each of its tensors gets a buffer of its own");
  note(features.parallel_execution, "parallel execution", "nodes run one at a time");
  note(features.concurrent_runs, "concurrent runs", "runs take turns");
}

void report_fallbacks(const std::vector<Placement>& placements, const SessionConfig& config) {
  constexpr size_t kMostListed = 20;
  Strings lines;
  for (const Placement& each : placements) {
    if (each.cause != Placement::Cause::kFallback ||
        each.provider != config.providers.back()->name())
      continue;
    lines.push_back(text("{} node '{}': {}", each.op, each.node, each.reason));
  }
  const size_t count = lines.size();
  if (count == 0) return;
  if (count > kMostListed) {
    lines.resize(kMostListed);
    lines.push_back(text("and {} more", count - kMostListed));
  }
  if (config.strict_providers) {
    fail(ErrorCode::kNotImplemented,
         "these nodes would run on the CPU:\n  {}\nTurn strict_providers off to allow that.",
         join(lines, "\n  "));
  }
  config.logger.write(Severity::kInfo, "these nodes run on the CPU:\n  {}", join(lines, "\n  "));
}

/// Returns whether kernels can read the tensor where it lies. Another library's may be anywhere in
/// a buffer.
bool is_ready_on(const Tensor& tensor, const Device& device) {
  return &tensor.device() == &device &&
         (tensor.is_on_host() || tensor.address().offset % Device::kAlignment == 0);
}

}  // namespace

bool has_precision(const SessionConfig& config) {
  return config.precision == Precision::kFloat32 ||
         std::ranges::any_of(config.providers, [](const auto& provider) {
           return provider->features().bf16_products;
         });
}

const Tensor& State::get(std::string_view name) const {
  const auto it = values_.find(name);
  require(it != values_.end() && !it->second.is_none(), "the variable '{}' has no value; set one",
          name);
  return it->second.tensor();
}

void State::set(std::string_view name, const Tensor& value) {
  auto it = values_.find(name);
  if (it == values_.end()) it = values_.emplace(name, Datum()).first;
  it->second = value.owned();
}

Session::Session(Model model, SessionConfig config)
    : config_(std::move(config)),
      environment_(config_.providers, config_.threads, config_.logger, config_.memory),
      metadata_(std::move(model.metadata)) {
  const Arena::Scope scope(config_.memory);
  for (Port& port : model.inputs) {
    if (port.default_value) port.default_value = port.default_value->owned();
  }
  mark_variables(model);
  inputs_ = std::move(model.inputs);
  outputs_ = std::move(model.outputs);

  const Values inputs = model.graph->inputs();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    input_indices_[inputs_[i].name] = i;
    if (!inputs_[i].default_value) continue;
    if (!overridable_source_) {
      model.graph->own_constants();
      overridable_source_ = clone(*model.graph);
    }
    model.graph->make_constant(inputs[i], *inputs_[i].default_value);
  }
  compiled_ = compile(std::move(model.graph));
  for (const auto& provider : config_.providers) log_adaptations(*provider, config_.logger);
  config_.logger.write(
      Severity::kInfo, "loaded the graph '{}': {} nodes after optimization, on up to {} threads",
      metadata_.graph_name, compiled_->graph->nodes().size(), environment_.threads());
}

/// Moves the variables to the end of the graph's inputs, and their updates to the end of its
/// outputs.
void Session::mark_variables(Model& model) {
  Graph& graph = *model.graph;
  for (const auto& [name, update] : config_.variables) {
    Value* value = nullptr;
    if (const auto port = std::ranges::find(model.inputs, name, &Port::name);
        port != model.inputs.end()) {
      value = graph.inputs()[port - model.inputs.begin()];
      variables_.push_back(std::move(*port));
      model.inputs.erase(port);
    } else {
      value = graph.find_constant(name);
      require(value != nullptr, "the variable '{}' is neither an input nor an initializer", name);
      const Tensor initial = value->constant()->owned();
      const std::vector<DeclaredDim> shape(initial.shape().begin(), initial.shape().end());
      variables_.push_back({name, value->facts.type, shape, initial});
    }
    graph.make_input(value);
    if (update.empty()) continue;

    const auto port = std::ranges::find(model.outputs, update, &Port::name);
    require(port != model.outputs.end(), "the update '{}' is not an output", update);
    require(port->type.is_tensor() && port->type.matches(value->facts.type),
            "the variable '{}' is a {}, but its update is a {}", name, value->facts.type,
            port->type);
    graph.move_output_last(port - model.outputs.begin());
    model.outputs.erase(port);
  }
}

std::unique_ptr<Session::Compiled> Session::compile(std::unique_ptr<Graph> graph) const {
  infer(*graph);
  offer_regions(*graph, metadata_, config_);
  const RewriteOptions options = run_portable_passes(*graph, config_);
  auto outline = std::make_shared<const Outline>(*graph);
  // Each new form of such weights frees the one before it, which the heap would keep.
  const bool repacks = config_.level >= OptimizationLevel::kBasic &&
                       lower_quantized_weights(*graph, options, config_.weight_accuracy_level);
  if (repacks) os::trim_heap();
  Providers lowering = config_.providers;
  std::erase_if(lowering, [](const auto& each) { return each->features().compiles_regions; });
  add_private_ops(*graph, lowering);
  std::vector<Placement> placements =
      partition(*graph, environment_, config_.level, options, config_.precision);
  report_fallbacks(placements, config_);
  if (repacks) os::trim_heap();

  std::vector<VariableLink> links;
  size_t input = graph->inputs().size() - variables_.size();
  size_t output = outputs_.size();
  for (const Variable& variable : config_.variables) {
    links.push_back({input++, variable.update.empty() ? std::nullopt : std::optional(output++)});
  }
  auto program = std::make_unique<Program>(*graph, environment_, links);
  return std::make_unique<Compiled>(
      Compiled{std::move(graph), std::move(program), std::move(placements), std::move(outline)});
}

const Session::Compiled& Session::overridable() const {
  std::unique_ptr<Compiled> fresh;
  std::unique_lock lock(overridable_mutex_);
  if (!overridable_) {
    // A fork must not wait for this, so several threads may do it. The first to finish wins.
    lock.unlock();
    fresh = compile(clone(*overridable_source_));
    lock.lock();
    if (!overridable_) overridable_ = std::move(fresh);
  }
  return *overridable_;
}

size_t Session::input_index(std::string_view name) const {
  const auto it = input_indices_.find(name);
  if (it == input_indices_.end()) {
    fail(ErrorCode::kInvalidArgument, "the model has no input '{}'; expected {}", name,
         inputs_.empty() ? "none" : join(names_of(inputs_)));
  }
  return it->second;
}

size_t Session::output_index(std::string_view name) const {
  const auto it = std::ranges::find(outputs_, name, &Port::name);
  if (it == outputs_.end()) {
    fail(ErrorCode::kInvalidArgument, "the model has no output '{}'; expected one of {}", name,
         join(names_of(outputs_)));
  }
  return it - outputs_.begin();
}

State Session::create_state() const {
  State state;
  for (const Port& port : variables_) {
    state.values_[port.name] = port.default_value ? Datum(*port.default_value) : Datum();
  }
  return state;
}

const Datum* Session::variable_input(size_t i, State* state, int device) const {
  const Port& port = variables_[i];
  require(state != nullptr, "this session has variables, so each run needs a State");
  const Tensor& tensor = state->get(port.name);
  Datum& value = state->values_.find(port.name)->second;
  check_feed(port, value);
  if (Arena& home = environment_.arena(device); !is_ready_on(tensor, *home.device())) {
    const Tensor moved = home.tensor(tensor.dtype(), tensor.shape(), Arena::Fit::kExact);
    moved.copy_from(tensor);
    value = moved;
  }
  return &value;
}

std::vector<Datum> Session::run(std::span<const Feed> feeds, const RunOptions& options,
                                State* state, std::span<const Target> targets) const {
  const Arena::Scope scope(config_.memory);
  std::vector<const Datum*> arguments(inputs_.size());
  bool overrides = false;
  for (const auto& [name, value] : feeds) {
    const size_t i = input_index(name);
    check_feed(inputs_[i], value);
    arguments[i] = &value;
    overrides |= inputs_[i].default_value.has_value();
  }
  std::vector<Datum> defaults;
  complete_feeds(inputs_, overrides, arguments, defaults);
  const Compiled& compiled = overrides ? overridable() : *compiled_;
  const Program& program = *compiled.program;

  const auto turns = environment_.take_turns();
  RunBracket bracket(config_.providers);
  const size_t fed = arguments.size();
  for (size_t i = 0; i < variables_.size(); ++i) {
    arguments.push_back(variable_input(i, state, program.input_device(arguments.size())));
  }
  Run run(environment_, options);
  run.logger().write(Severity::kVerbose, "running the graph '{}'", metadata_.graph_name);
  run.throw_if_terminated();
  std::list<Datum> moved;
  for (size_t i = 0; i < fed; ++i) {
    Device& device = *environment_.arena(program.input_device(i)).device();
    if (arguments[i]->is_tensor() && !is_ready_on(arguments[i]->tensor(), device))
      arguments[i] = &moved.emplace_back(run.transfer(arguments[i]->tensor(), device));
  }
  // A device takes its copies in order, but the host must wait for its own.
  if (std::ranges::any_of(moved, [](const Datum& each) { return each.tensor().is_on_host(); }))
    run.synchronize();
  // A variable must not come to lie in the caller's memory, and a target may be a variable's value.
  const bool may_write_early = variables_.empty() && are_disjoint(targets, feeds);
  const bool may_work_in_place =
      !may_write_early && variables_.empty() && are_disjoint(targets, {});
  const auto wanted_device = [&](size_t i) {
    if (const auto target = std::ranges::find(targets, i, &Target::output); target != targets.end())
      return &target->tensor.device();
    return (options.output_devices.empty() ? host_device() : options.output_devices.at(i)).get();
  };
  std::vector<bool> for_host(environment_.device_count() > 1 ? outputs_.size() : 0);
  for (size_t i = 0; i < for_host.size(); ++i)
    for_host[i] = wanted_device(i) == host_device().get();
  std::vector<Datum> results;
  try {
    const SubnormalScope subnormals(config_.flushes_subnormals);
    results = program.run(
        arguments, run, may_write_early || may_work_in_place ? targets : std::span<const Target>(),
        for_host, may_work_in_place);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) compiled.outline->check(arguments, config_);
    // If memory ran out, the blocks of this run would crowd out the next one.
    if (error.code() == ErrorCode::kFail) environment_.arena(Environment::kHost).free_idle();
    throw;
  }
  if (!moved.empty()) run.synchronize();
  size_t next = outputs_.size();
  for (const Variable& variable : config_.variables) {
    if (!variable.update.empty()) state->set(variable.name, results[next++].tensor());
  }
  results.resize(outputs_.size());
  require_fit(targets, results, outputs_);
  const Arena::Scope callers(nullptr);
  const auto has_target = [&](size_t i) {
    return std::ranges::count(targets, i, &Target::output) > 0;
  };
  std::vector<Datum> sources;
  for (size_t i = 0; i < results.size(); ++i) {
    Device* device = has_target(i) ? nullptr : wanted_device(i);
    if (results[i].is_tensor() && device != nullptr && device != &results[i].tensor().device())
      results[i] = run.transfer(sources.emplace_back(results[i]).tensor(), *device);
  }
  run.synchronize();
  sources.clear();
  for (size_t i = 0; i < results.size(); ++i) {
    // A target's result may be a view of an input that another target is about to overwrite.
    const auto target = std::ranges::find(targets, i, &Target::output);
    if (target == targets.end() ||
        !(may_write_early || (may_work_in_place && target->is(results[i]))))
      results[i] = unshared(std::move(results[i]), !has_target(i) && config_.memory != nullptr);
  }
  // This copies nothing where a kernel has written the target already.
  for (const auto& [output, tensor] : targets) tensor.copy_from(results[output].tensor());
  for (const auto& [output, tensor] : targets) results[output] = tensor;
  bracket.end();
  for (int device = 0; device < environment_.device_count(); ++device) {
    environment_.arena(device).end_run();
  }
  return results;
}

bool runs_on_host(const SessionConfig& config) {
  return std::ranges::all_of(config.providers,
                             [](const auto& each) { return each->device() == host_device(); });
}

RewriteOptions run_portable_passes(Graph& graph, const SessionConfig& config) {
  RewriteOptions options{make_evaluator(graph, config), config.disabled_rules,
                         config.report_packed};
  if (config.level >= OptimizationLevel::kBasic) {
    optimize(graph, options, config.level >= OptimizationLevel::kExtended);
  }
  if (config.approximates_gelu) approximate_gelus(graph);
  return options;
}

void optimize_model(Model& model, const SessionConfig& config) {
  const Arena::Scope scope(config.memory);
  run_portable_passes(*model.graph, config);
  expand_for_other_runtimes(*model.graph, model.metadata);
}

}  // namespace onward
