#include "runtime/deferred.h"

#include <map>

#include "runtime/partition.h"
#include "runtime/program.h"

namespace onward {
namespace {

bool is_fed(const Value* input) { return input != nullptr && input->constant() == nullptr; }

class DeferredMacro {
 public:
  DeferredMacro(const Node& macro, std::shared_ptr<const OpRegistry> ops,
                const Environment& environment)
      : macro_(macro), ops_(std::move(ops)), environment_(environment) {}

  std::vector<Datum> run(const DynamicCall& call) {
    std::vector<const Datum*> arguments;
    Ints ranks;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (!is_fed(macro_.input(i))) continue;
      arguments.push_back(call.inputs[i]);
      ranks.push_back(call.tensor(i).rank());
    }
    return expansion_for(ranks)->program->run(arguments, call.run);
  }

 private:
  struct Expansion {
    std::unique_ptr<Graph> graph;
    std::unique_ptr<Program> program = nullptr;
  };

  std::shared_ptr<const Expansion> expansion_for(const Ints& ranks) {
    std::unique_lock lock(mutex_);
    if (const auto it = expansions_.find(ranks); it != expansions_.end()) return it->second;
    // A fork must not wait for this, so several threads may do it. The first to finish wins.
    lock.unlock();
    const std::shared_ptr<const Expansion> fresh = expand(ranks);
    lock.lock();
    std::shared_ptr<const Expansion> kept = expansions_.try_emplace(ranks, fresh).first->second;
    lock.unlock();
    return kept;
  }

  std::shared_ptr<const Expansion> expand(const Ints& ranks) const {
    auto expansion = std::make_shared<Expansion>(Expansion{std::make_unique<Graph>(ops_, true)});
    Graph& graph = *expansion->graph;
    Values inputs = macro_.inputs();
    for (Value*& x : inputs) {
      if (is_fed(x)) {
        const Dims shape = x->facts.shape.value_or(unknown_dims(ranks[graph.inputs().size()]));
        x = graph.add_input(x->name, {x->facts.type, shape});
      } else if (x != nullptr) {
        x = graph.add_constant(*x->constant(), x->name);
      }
    }
    Builder b(graph);
    b.name_nodes(macro_.name);
    const Values results =
        b.node(macro_.op().name, inputs, macro_.attributes(), macro_.outputs().size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i] == nullptr && macro_.output(i)->is_used())
        fail(ErrorCode::kNotImplemented, "its output {} is not supported", i);
      graph.add_output(macro_.output(i)->is_used() ? results[i] : b.integer(0));
    }
    partition(graph, environment_, OptimizationLevel::kNone, {});
    expansion->program = std::make_unique<Program>(graph, environment_);
    return expansion;
  }

  const Node& macro_;
  std::shared_ptr<const OpRegistry> ops_;
  const Environment& environment_;
  Mutex mutex_;
  std::map<Ints, std::shared_ptr<const Expansion>> expansions_;
};

}  // namespace

Kernel deferred_kernel(const Node& macro, std::shared_ptr<const OpRegistry> ops,
                       const Environment& environment) {
  return {.run_dynamic = [deferred =
                              std::make_shared<DeferredMacro>(macro, std::move(ops), environment)](
                             const DynamicCall& call) { return deferred->run(call); }};
}

}  // namespace onward
