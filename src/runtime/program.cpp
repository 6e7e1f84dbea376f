#include "runtime/program.h"

#include <algorithm>
#include <unordered_map>

#include "base/local_array.h"

namespace onward {
namespace {

/// Returns, for each slot, the last instruction that names it. For an output that is past the last
/// instruction.
std::vector<int> last_readers(const InstructionList& list) {
  std::vector<int> last(list.slots.size(), -1);
  for (int i = 0; i < std::ssize(list.instructions); ++i) {
    for (const int slot : list.instructions[i].inputs) {
      if (slot != Slot::kNone) last[slot] = i;
    }
  }
  for (const int slot : list.outputs) last[slot] = static_cast<int>(list.instructions.size());
  return last;
}

/// Returns where the segment that starts at `begin` must end.
int segment_end(const InstructionList& list, int begin, std::vector<int>& made_at_run_time_in) {
  for (int i = begin; i < std::ssize(list.instructions); ++i) {
    const Instruction& instruction = list.instructions[i];
    if (instruction.role == Instruction::Role::kDynamic) return i;
    for (size_t k = 0; k < instruction.inputs.size(); ++k) {
      const int slot = instruction.inputs[k];
      if (slot != Slot::kNone && instruction.plan_reads(k) && made_at_run_time_in[slot] == begin)
        return i;
    }
    if (instruction.at_plan_time) continue;
    for (const int slot : instruction.outputs) made_at_run_time_in[slot] = begin;
  }
  return static_cast<int>(list.instructions.size());
}

}  // namespace

Program::Program(Graph& graph, const Environment& environment,
                 std::span<const VariableLink> variables)
    : Program(graph, environment, Locator(environment).boundary_of(graph, variables)) {}

Program::Program(Graph& graph, const Environment& environment, const Boundary& boundary)
    : Program(list_instructions(graph, environment, boundary)) {}

Program::Program(InstructionList list) {
  const std::vector<int> last_reader = last_readers(list);
  std::vector<int> made_at_run_time_in(list.slots.size(), -1);
  for (int begin = 0, end = 0; begin < std::ssize(list.instructions); begin = end) {
    end = segment_end(list, begin, made_at_run_time_in);
    if (end > begin) {
      add_segment(list, begin, end, last_reader);
    } else {
      const Instruction& instruction = list.instructions[end++];
      parts_.push_back({nullptr, instruction, instruction.inputs, instruction.outputs});
    }
    Part& part = parts_.back();
    for (const auto* slots : {&part.inputs, &part.outputs}) {
      std::ranges::copy_if(*slots, std::back_inserter(part.released), [&](int slot) {
        return slot != Slot::kNone && last_reader[slot] < end;
      });
    }
  }

  // From here on, slots are known by their position in the frame.
  std::unordered_map<int, int> positions;
  const auto renumber = [&](std::vector<int>& slots) {
    for (int& slot : slots) {
      if (slot == Slot::kNone) continue;
      const auto [it, added] = positions.try_emplace(slot, static_cast<int>(positions.size()));
      if (const auto& constant = list.slots[slot].facts.constant; added) {
        constants_.push_back(constant ? Datum(*constant) : Datum());
      }
      slot = it->second;
    }
  };
  for (const int slot : list.inputs) input_devices_.push_back(list.slots[slot].device);
  renumber(list.inputs);
  for (Part& part : parts_) {
    for (auto* slots : {&part.inputs, &part.outputs, &part.released}) renumber(*slots);
  }
  renumber(list.outputs);
  std::vector<size_t> last_named(constants_.size());
  for (size_t i = 0; i < list.outputs.size(); ++i) last_named[list.outputs[i]] = i;
  for (const int slot : list.outputs) {
    outputs_.push_back({slot, last_named[slot] == outputs_.size()});
  }
}

void Program::add_segment(InstructionList& list, int begin, int end,
                          const std::vector<int>& last_reader) {
  const std::span instructions = std::span(list.instructions).subspan(begin, end - begin);
  Part& part = parts_.emplace_back();
  InstructionList own;
  std::unordered_map<int, int> local = {{Slot::kNone, Slot::kNone}};
  const auto number = [&](int slot) {
    const auto [it, added] = local.try_emplace(slot, static_cast<int>(own.slots.size()));
    if (added) own.slots.push_back(list.slots[slot]);
    return it->second;
  };

  // A slot is an input if it was made before any of the segment's own.
  const int first_own = instructions[0].outputs[0];
  std::vector<bool> keyed;
  for (const Instruction& instruction : instructions) {
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      const int slot = instruction.inputs[i];
      if (slot == Slot::kNone || slot >= first_own || list.slots[slot].facts.constant) continue;
      const size_t input = number(slot);
      if (input == part.inputs.size()) {
        part.inputs.push_back(slot);
        keyed.push_back(false);
      }
      if (instruction.plan_reads(i)) keyed[input] = true;
    }
  }
  for (Instruction& instruction : instructions) {
    for (int& slot : instruction.inputs) slot = number(slot);
    for (int& slot : instruction.outputs) {
      if (last_reader[slot] >= end) {
        part.outputs.push_back(slot);
        own.outputs.push_back(number(slot));
      }
      slot = number(slot);
    }
    own.instructions.push_back(std::move(instruction));
  }
  for (Slot& slot : own.slots) {
    const int old = slot.replaces;
    const bool is_free = old != Slot::kNone && local.contains(old) && last_reader[old] < end;
    slot.replaces = is_free ? local[old] : Slot::kNone;
  }
  part.segment = std::make_unique<Segment>(std::move(own), std::move(keyed));
}

bool Program::all_fit(std::span<const Target> targets, const Plan& plan,
                      FunctionRef<const Datum*(int)> value) const {
  const std::vector<int>& made = parts_.back().outputs;
  return std::ranges::all_of(targets, [&](const Target& target) {
    const int slot = outputs_[target.output].slot;
    const size_t i = std::ranges::find(made, slot) - made.begin();
    return i == made.size() ? target.fits(*value(slot))
                            : target.fits(plan.results[i].dtype, plan.results[i].shape);
  });
}

std::vector<Delivery> Program::match_targets(std::span<const Target> targets) const {
  const std::vector<int>& made = parts_.back().outputs;
  std::vector<Delivery> matched(made.size());
  for (const Target& target : targets) {
    const size_t i = std::ranges::find(made, outputs_[target.output].slot) - made.begin();
    if (i < made.size()) matched[i].target = &target.tensor;
  }
  return matched;
}

std::vector<bool> Program::expendable_inputs(std::span<const Target> targets,
                                             FunctionRef<const Datum*(int)> value) const {
  const Part& last = parts_.back();
  std::vector<const Datum*> live(last.inputs.size());
  std::ranges::transform(last.inputs, live.begin(), value);
  for (const Output& output : outputs_) {
    if (std::ranges::count(last.outputs, output.slot) == 0) live.push_back(value(output.slot));
  }
  std::vector<bool> expendable(last.inputs.size());
  for (size_t i = 0; i < expendable.size(); ++i)
    expendable[i] = is_expendable(*live[i], targets, live);
  return expendable;
}

void Program::mark_for_host(const std::vector<bool>& for_host,
                            std::span<Delivery> deliveries) const {
  const std::vector<int>& made = parts_.back().outputs;
  for (size_t i = 0; i < for_host.size(); ++i) {
    const int slot = outputs_[i].slot;
    const size_t k = std::ranges::find(made, slot) - made.begin();
    if (for_host[i] && k < made.size() && std::ranges::count(outputs_, slot, &Output::slot) == 1)
      deliveries[k].is_for_host = true;
  }
}

std::vector<Datum> Program::run(std::span<const Datum* const> inputs, Run& run,
                                std::span<const Target> targets, const std::vector<bool>& for_host,
                                bool may_overlap_inputs) const {
  const LocalArray<Datum> frame(constants_.size());
  const auto value = [&](int slot) -> const Datum* {
    if (slot == Slot::kNone) return nullptr;
    if (slot < std::ssize(inputs)) return inputs[slot];
    return constants_[slot].is_none() ? &frame[slot] : &constants_[slot];
  };
  for (const Part& part : parts_) {
    const LocalArray<const Datum*> arguments(part.inputs.size());
    const LocalArray<Datum*> made(part.outputs.size());
    std::ranges::transform(part.inputs, arguments.begin(), value);
    std::ranges::transform(part.outputs, made.begin(), [&](int slot) { return &frame[slot]; });
    if (part.segment) {
      // Only with the last plan are all the outputs' shapes known.
      const bool delivers = &part == &parts_.back() && (!targets.empty() || !for_host.empty());
      const bool works_in_place = delivers && may_overlap_inputs;
      std::shared_ptr<const Plan> plan = part.segment->plan_for(
          arguments, run, works_in_place ? expendable_inputs(targets, value) : std::vector<bool>());
      std::vector<Delivery> deliveries;
      if (delivers) {
        const bool fits = all_fit(targets, *plan, value);
        if (works_in_place && !fits) plan = part.segment->plan_for(arguments, run);
        deliveries = match_targets(fits && !works_in_place ? targets : std::span<const Target>());
        mark_for_host(for_host, deliveries);
      }
      execute(*plan, arguments, made, deliveries, run);
    } else {
      run_dynamic(*part.dynamic_instruction, arguments, made, run);
    }
    for (const int slot : part.released) frame[slot] = {};
  }
  std::vector<Datum> results;
  results.reserve(outputs_.size());
  for (const auto [slot, is_last] : outputs_) {
    const bool is_spent = is_last && value(slot) == &frame[slot];
    results.push_back(is_spent ? std::move(frame[slot]) : Datum(*value(slot)));
  }
  return results;
}

void Program::run_dynamic(const Instruction& instruction, std::span<const Datum* const> inputs,
                          std::span<Datum* const> outputs, Run& run) {
  run.throw_if_terminated();
  const auto start = run.profile() ? Profile::Clock::now() : Profile::Clock::time_point();
  std::vector<Datum> results = with_context(
      [&] {
        return instruction.kernel.run_dynamic({*instruction.node, inputs, run});
      },
      [&] { return instruction.describe(); });
  for (size_t i = 0; i < outputs.size(); ++i) *outputs[i] = std::move(results.at(i));
  // The nodes within a subgraph have events of their own.
  if (run.profile() && instruction.node->subgraphs.empty())
    run.record(instruction.node, {}, 0, start);
}

}  // namespace onward
