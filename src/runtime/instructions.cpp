#include "runtime/instructions.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "runtime/control_flow.h"
#include "runtime/deferred.h"

namespace onward {

bool Instruction::plan_reads(size_t i) const {
  if (role == Role::kShapeQuery || role == Role::kTransfer || role == Role::kDynamic) return false;
  return at_plan_time || node->op().signature.decides_shape(i);
}

std::string Instruction::describe() const {
  return node ? node->describe() : "a copy between devices";
}

namespace {

constexpr int kHost = Environment::kHost;

class Lister {
 public:
  explicit Lister(const Environment& environment)
      : environment_(environment), locator_(environment) {}

  InstructionList list(Graph& graph, const Boundary& boundary) {
    move_constants(graph);
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      list_.inputs.push_back(define(graph.inputs()[i], boundary.inputs[i]));
    }
    for (Node& node : graph.nodes()) add(graph, node);
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      Value* output = graph.outputs()[i];
      list_.outputs.push_back(slot_on(output, boundary.outputs[i].value_or(home_of(output))));
    }
    for (const auto& [input, output] : boundary.variables) {
      if (output) list_.slots[list_.outputs[*output]].replaces = list_.inputs[input];
    }
    return std::move(list_);
  }

 private:
  Tensor upload(const Tensor& constant, int device) const {
    Tensor copy =
        environment_.arena(device).tensor(constant.dtype(), constant.shape(), Arena::Fit::kExact);
    copy.copy_from(constant);
    constant.release_pages();
    return copy;
  }

  /// Weights go from the file straight to their device, and the host keeps no copy.
  void move_constants(Graph& graph) {
    for (const Node& node : graph.nodes()) {
      const int device = locator_.device_of(node);
      if (device == kHost) continue;
      for (Value* x : node.inputs()) {
        if (x == nullptr || !x->constant() || !x->constant()->is_on_host()) continue;
        const auto is_here = [&](const Use& use) { return locator_.device_of(use) == device; };
        if (!x->is_graph_output() && std::ranges::all_of(x->uses(), is_here))
          x->facts.constant = upload(*x->constant(), device);
      }
    }
    graph.own_constants();
  }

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
      if (device != kHost && facts.constant->is_on_host())
        facts.constant = upload(*facts.constant, device);
      return add_slot(value, std::move(facts), device);
    }
    // Devices reach each other through the host.
    const int source = slot_on(value, device == kHost ? home_of(value) : kHost);
    const int target = add_slot(value, {value->facts.type, value->facts.shape}, device);
    list_.instructions.push_back({Instruction::Role::kTransfer, nullptr, {}, {source}, {target}});
    return target;
  }

  Kernel kernel_for(const Graph& graph, const Node& node) {
    if (node.op().is(kMacro)) return deferred_kernel(node, graph.ops(), environment_);
    if (node.op().subgraph_inputs) return control_flow_kernel(node, environment_, locator_);
    return environment_.providers()[node.provider]->kernel(node);
  }

  void add(const Graph& graph, Node& node) {
    using Role = Instruction::Role;
    const OpDef& op = node.op();
    Instruction instruction{
        op.is(kDynamic | kMacro) ? Role::kDynamic : Role::kKernel, &node, {}, {}, {}};
    const bool stays = op.is(kView | kReadsShape);
    if (stays) {
      instruction.role = op.is(kReadsShape) ? Role::kShapeQuery : Role::kView;
    } else {
      instruction.kernel =
          with_context([&] { return kernel_for(graph, node); }, [&] { return node.describe(); });
    }
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const int device = stays && !op.signature.decides_shape(i)
                             ? home_of(node.input(0))
                             : locator_.device_of(Use{&node, static_cast<int>(i)});
      instruction.inputs.push_back(slot_on(node.input(i), device));
    }
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      const int device = instruction.role == Role::kView ? home_of(node.input(0))
                                                         : locator_.device_of_output(node, i);
      instruction.outputs.push_back(define(node.output(i), device));
    }
    list_.instructions.push_back(std::move(instruction));
  }

  const Environment& environment_;
  Locator locator_;
  InstructionList list_;
  std::unordered_map<const Value*, int> homes_;
  std::map<std::pair<const Value*, int>, int> slots_;
};

/// Of the instructions whose results follow from shapes alone, marks those that a shape depends on,
/// and those that are small enough to keep in every plan.
void mark_plan_time_instructions(InstructionList& list) {
  const auto all_inputs = [&](const Instruction& instruction, const std::vector<bool>& flags) {
    return std::ranges::all_of(instruction.inputs, [&](int slot) {
      return slot == Slot::kNone || flags[slot] || list.slots[slot].facts.constant;
    });
  };
  const auto set = [](const std::vector<int>& slots, std::vector<bool>& flags) {
    for (const int slot : slots) flags[slot] = true;
  };

  std::vector<bool> derived(list.slots.size());
  for (const Instruction& instruction : list.instructions) {
    const bool is_pure = (instruction.role == Instruction::Role::kKernel ||
                          instruction.role == Instruction::Role::kView) &&
                         !instruction.node->has_effect() &&
                         list.slots[instruction.outputs[0]].device == kHost;
    if (instruction.role == Instruction::Role::kShapeQuery ||
        (is_pure && all_inputs(instruction, derived))) {
      set(instruction.outputs, derived);
    }
  }
  std::vector<bool> wanted(list.slots.size());
  for (auto instruction = list.instructions.rbegin(); instruction != list.instructions.rend();
       ++instruction) {
    instruction->at_plan_time =
        instruction->role == Instruction::Role::kShapeQuery ||
        std::ranges::any_of(instruction->outputs, [&](int slot) {
          return derived[slot] && (wanted[slot] || list.slots[slot].facts.is_shape_like());
        });
    for (size_t i = 0; i < instruction->inputs.size(); ++i) {
      if (instruction->inputs[i] != Slot::kNone && instruction->plan_reads(i))
        wanted[instruction->inputs[i]] = true;
    }
  }
}

void mark_shape_only_instructions(InstructionList& list) {
  std::vector<bool> read(list.slots.size());
  for (const int slot : list.outputs) read[slot] = true;
  for (auto instruction = list.instructions.rbegin(); instruction != list.instructions.rend();
       ++instruction) {
    if (instruction->role == Instruction::Role::kShapeQuery) continue;
    instruction->for_shapes_only =
        instruction->role == Instruction::Role::kKernel && !instruction->at_plan_time &&
        !instruction->node->has_effect() &&
        std::ranges::none_of(instruction->outputs, [&](int slot) { return read[slot]; });
    const bool passes_on_nothing =
        instruction->for_shapes_only ||
        (instruction->role == Instruction::Role::kView && !read[instruction->outputs[0]]);
    for (size_t i = 0; i < instruction->inputs.size(); ++i) {
      const int slot = instruction->inputs[i];
      if (slot != Slot::kNone && (!passes_on_nothing || instruction->plan_reads(i)))
        read[slot] = true;
    }
  }
}

}  // namespace

InstructionList list_instructions(Graph& graph, const Environment& environment,
                                  const Boundary& boundary) {
  InstructionList list = Lister(environment).list(graph, boundary);
  mark_plan_time_instructions(list);
  mark_shape_only_instructions(list);
  return list;
}

}  // namespace onward
