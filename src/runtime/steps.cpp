#include "runtime/steps.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "runtime/control_flow.h"

namespace onward {

bool Step::plan_reads(size_t i) const {
  if (role == Role::kShapeQuery || role == Role::kTransfer || role == Role::kDynamic) return false;
  return at_plan_time || node->op().signature.decides_shape(i);
}

std::string Step::describe() const { return node ? node->describe() : "a copy between devices"; }

namespace {

constexpr int kHost = Environment::kHost;

const Node* first_reader(const Value& value) {
  const auto use = std::ranges::find_if(
      value.uses(), [](const Use& each) { return !each.node->op().is(kView | kReadsShape); });
  return use != value.uses().end() ? use->node : nullptr;
}

class Lister {
 public:
  explicit Lister(const Environment& environment) : environment_(environment) {}

  StepList list(Graph& graph, std::span<const VariableLink> variables) {
    std::vector<int> input_devices(graph.inputs().size(), kHost);
    std::vector<int> output_devices(graph.outputs().size(), kHost);
    for (const auto& [input, output] : variables) {
      const Node* user =
          output ? graph.outputs()[*output]->producer() : first_reader(*graph.inputs()[input]);
      input_devices[input] = user != nullptr ? device_of(*user) : kHost;
      if (output) output_devices[*output] = input_devices[input];
    }
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      list_.inputs.push_back(define(graph.inputs()[i], input_devices[i]));
    }
    for (Node& node : graph.nodes()) add(node);
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      list_.outputs.push_back(slot_on(graph.outputs()[i], output_devices[i]));
    }
    for (const auto& [input, output] : variables) {
      if (output) list_.slots[list_.outputs[*output]].replaces = list_.inputs[input];
    }
    return std::move(list_);
  }

 private:
  int device_of(const Node& node) const { return environment_.device_of(node.provider); }

  int add_slot(const Value* value, Facts facts, int device) {
    list_.slots.push_back({std::move(facts), device});
    return slots_[{value, device}] = static_cast<int>(list_.slots.size()) - 1;
  }

  int define(const Value* value, int device) {
    homes_[value] = device;
    return add_slot(value, {value->facts.type, value->facts.shape}, device);
  }

  int home_of(const Value* value) const { return value->constant() ? kHost : homes_.at(value); }

  int slot_on(Value* value, int device) {
    if (value == nullptr) return Slot::kNone;
    if (const auto it = slots_.find({value, device}); it != slots_.end()) return it->second;
    if (value->constant()) {
      Facts facts = value->facts;
      if (device != kHost) {
        facts.constant = facts.constant->copy_to(environment_.arena(device).device());
      }
      return add_slot(value, std::move(facts), device);
    }
    // Devices reach each other through the host.
    const int source = slot_on(value, device == kHost ? home_of(value) : kHost);
    const int target = add_slot(value, {value->facts.type, value->facts.shape}, device);
    list_.steps.push_back({Step::Role::kTransfer, nullptr, {}, {source}, {target}});
    return target;
  }

  void add(Node& node) {
    using Role = Step::Role;
    const OpDef& op = node.op();
    Step step{op.is(kDynamic) ? Role::kDynamic : Role::kKernel, &node, {}, {}, {}};
    int device = step.role == Role::kKernel ? device_of(node) : kHost;
    if (op.is(kView | kReadsShape)) {
      step.role = op.is(kReadsShape) ? Role::kShapeQuery : Role::kView;
      device = home_of(node.input(0));
    } else {
      step.kernel = with_context(
          [&] {
            return op.subgraph_inputs ? control_flow_kernel(node, environment_)
                                      : environment_.providers()[node.provider]->kernel(node);
          },
          [&] { return node.describe(); });
    }
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      step.inputs.push_back(slot_on(node.input(i), op.signature.decides_shape(i) ? kHost : device));
    }
    for (const Value* output : node.outputs()) {
      step.outputs.push_back(define(output, step.role == Role::kShapeQuery ? kHost : device));
    }
    list_.steps.push_back(std::move(step));
  }

  const Environment& environment_;
  StepList list_;
  std::unordered_map<const Value*, int> homes_;
  std::map<std::pair<const Value*, int>, int> slots_;
};

/// Of the steps whose results follow from shapes alone, marks those that a shape depends on, and
/// those that are small enough to keep in every plan.
void mark_plan_time_steps(StepList& list) {
  const auto all_inputs = [&](const Step& step, const std::vector<bool>& flags) {
    return std::ranges::all_of(step.inputs, [&](int slot) {
      return slot == Slot::kNone || flags[slot] || list.slots[slot].facts.constant;
    });
  };
  const auto set = [](const std::vector<int>& slots, std::vector<bool>& flags) {
    for (const int slot : slots) flags[slot] = true;
  };

  std::vector<bool> derived(list.slots.size());
  for (const Step& step : list.steps) {
    const bool is_pure = (step.role == Step::Role::kKernel || step.role == Step::Role::kView) &&
                         !step.node->has_effect() && list.slots[step.outputs[0]].device == kHost;
    if (step.role == Step::Role::kShapeQuery || (is_pure && all_inputs(step, derived))) {
      set(step.outputs, derived);
    }
  }
  std::vector<bool> wanted(list.slots.size());
  for (auto step = list.steps.rbegin(); step != list.steps.rend(); ++step) {
    step->at_plan_time =
        step->role == Step::Role::kShapeQuery || std::ranges::any_of(step->outputs, [&](int slot) {
          return derived[slot] && (wanted[slot] || list.slots[slot].facts.is_shape_like());
        });
    for (size_t i = 0; i < step->inputs.size(); ++i) {
      if (step->inputs[i] != Slot::kNone && step->plan_reads(i)) wanted[step->inputs[i]] = true;
    }
  }
}

void mark_shape_only_steps(StepList& list) {
  std::vector<bool> read(list.slots.size());
  for (const int slot : list.outputs) read[slot] = true;
  for (auto step = list.steps.rbegin(); step != list.steps.rend(); ++step) {
    if (step->role == Step::Role::kShapeQuery) continue;
    step->for_shapes_only =
        step->role == Step::Role::kKernel && !step->at_plan_time && !step->node->has_effect() &&
        std::ranges::none_of(step->outputs, [&](int slot) { return read[slot]; });
    const bool passes_on_nothing =
        step->for_shapes_only || (step->role == Step::Role::kView && !read[step->outputs[0]]);
    for (size_t i = 0; i < step->inputs.size(); ++i) {
      const int slot = step->inputs[i];
      if (slot != Slot::kNone && (!passes_on_nothing || step->plan_reads(i))) read[slot] = true;
    }
  }
}

}  // namespace

StepList list_steps(Graph& graph, const Environment& environment,
                    std::span<const VariableLink> variables) {
  graph.own_constants();
  StepList list = Lister(environment).list(graph, variables);
  mark_plan_time_steps(list);
  mark_shape_only_steps(list);
  return list;
}

}  // namespace onward
