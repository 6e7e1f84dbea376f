#include "runtime/program.h"

#include <algorithm>
#include <unordered_map>

#include "base/local_array.h"

namespace onward {
namespace {

/// For each slot, the last step that names it; past the last step for an output.
std::vector<int> last_readers(const StepList& list) {
  std::vector<int> last(list.slots.size(), -1);
  for (int i = 0; i < std::ssize(list.steps); ++i) {
    for (const int slot : list.steps[i].inputs) {
      if (slot != Slot::kNone) last[slot] = i;
    }
  }
  for (const int slot : list.outputs) last[slot] = static_cast<int>(list.steps.size());
  return last;
}

/// Where the stage that starts at `begin` must end.
int stage_end(const StepList& list, int begin, std::vector<int>& made_at_run_time_in) {
  for (int i = begin; i < std::ssize(list.steps); ++i) {
    const Step& step = list.steps[i];
    if (step.role == Step::Role::kDynamic) return i;
    for (size_t k = 0; k < step.inputs.size(); ++k) {
      const int slot = step.inputs[k];
      if (slot != Slot::kNone && step.plan_reads(k) && made_at_run_time_in[slot] == begin) return i;
    }
    if (step.at_plan_time) continue;
    for (const int slot : step.outputs) made_at_run_time_in[slot] = begin;
  }
  return static_cast<int>(list.steps.size());
}

}  // namespace

Program::Program(Graph& graph, const Environment& environment,
                 std::span<const VariableLink> variables) {
  StepList list = list_steps(graph, environment, variables);
  const std::vector<int> last_reader = last_readers(list);
  std::vector<int> made_at_run_time_in(list.slots.size(), -1);
  for (int begin = 0, end = 0; begin < std::ssize(list.steps); begin = end) {
    end = stage_end(list, begin, made_at_run_time_in);
    if (end > begin) {
      add_stage(list, begin, end, last_reader);
    } else {
      const Step& step = list.steps[end++];
      segments_.push_back({nullptr, step, step.inputs, step.outputs});
    }
    Segment& segment = segments_.back();
    for (const auto* slots : {&segment.inputs, &segment.outputs}) {
      std::ranges::copy_if(*slots, std::back_inserter(segment.released), [&](int slot) {
        return slot != Slot::kNone && last_reader[slot] < end;
      });
    }
  }

  // From here on, slots are known by their place in the frame.
  std::unordered_map<int, int> places;
  const auto renumber = [&](std::vector<int>& slots) {
    for (int& slot : slots) {
      if (slot == Slot::kNone) continue;
      const auto [it, added] = places.try_emplace(slot, static_cast<int>(places.size()));
      if (const auto& constant = list.slots[slot].facts.constant; added) {
        constants_.push_back(constant ? Datum(*constant) : Datum());
      }
      slot = it->second;
    }
  };
  for (const int slot : list.inputs) input_devices_.push_back(list.slots[slot].device);
  renumber(list.inputs);
  for (Segment& segment : segments_) {
    for (auto* slots : {&segment.inputs, &segment.outputs, &segment.released}) renumber(*slots);
  }
  renumber(list.outputs);
  std::vector<size_t> last_named(constants_.size());
  for (size_t i = 0; i < list.outputs.size(); ++i) last_named[list.outputs[i]] = i;
  for (const int slot : list.outputs) {
    outputs_.push_back({slot, last_named[slot] == outputs_.size()});
  }
}

void Program::add_stage(StepList& list, int begin, int end, const std::vector<int>& last_reader) {
  const std::span steps = std::span(list.steps).subspan(begin, end - begin);
  Segment& segment = segments_.emplace_back();
  StepList own;
  std::unordered_map<int, int> local = {{Slot::kNone, Slot::kNone}};
  const auto number = [&](int slot) {
    const auto [it, added] = local.try_emplace(slot, static_cast<int>(own.slots.size()));
    if (added) own.slots.push_back(list.slots[slot]);
    return it->second;
  };

  // A slot is an input if it was made before any of the stage's own.
  const int first_own = steps[0].outputs[0];
  std::vector<bool> keyed;
  for (const Step& step : steps) {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const int slot = step.inputs[i];
      if (slot == Slot::kNone || slot >= first_own || list.slots[slot].facts.constant) continue;
      const size_t input = number(slot);
      if (input == segment.inputs.size()) {
        segment.inputs.push_back(slot);
        keyed.push_back(false);
      }
      if (step.plan_reads(i)) keyed[input] = true;
    }
  }
  for (Step& step : steps) {
    for (int& slot : step.inputs) slot = number(slot);
    for (int& slot : step.outputs) {
      if (last_reader[slot] >= end) {
        segment.outputs.push_back(slot);
        own.outputs.push_back(number(slot));
      }
      slot = number(slot);
    }
    own.steps.push_back(std::move(step));
  }
  for (Slot& slot : own.slots) {
    const int old = slot.replaces;
    const bool is_free = old != Slot::kNone && local.contains(old) && last_reader[old] < end;
    slot.replaces = is_free ? local[old] : Slot::kNone;
  }
  segment.stage = std::make_unique<Stage>(std::move(own), std::move(keyed));
}

std::vector<Datum> Program::run(std::span<const Datum* const> inputs, Run& run) const {
  const LocalArray<Datum> frame(constants_.size());
  const auto value = [&](int slot) -> const Datum* {
    if (slot == Slot::kNone) return nullptr;
    if (slot < std::ssize(inputs)) return inputs[slot];
    return constants_[slot].is_none() ? &frame[slot] : &constants_[slot];
  };
  for (const Segment& segment : segments_) {
    const LocalArray<const Datum*> arguments(segment.inputs.size());
    const LocalArray<Datum*> targets(segment.outputs.size());
    std::ranges::transform(segment.inputs, arguments.begin(), value);
    std::ranges::transform(segment.outputs, targets.begin(),
                           [&](int slot) { return &frame[slot]; });
    if (segment.stage) {
      segment.stage->run(arguments, targets, run);
    } else {
      run_dynamic(*segment.dynamic_step, arguments, targets, run);
    }
    for (const int slot : segment.released) frame[slot] = {};
  }
  std::vector<Datum> results;
  results.reserve(outputs_.size());
  for (const auto [slot, is_last] : outputs_) {
    const bool is_spent = is_last && value(slot) == &frame[slot];
    results.push_back(is_spent ? std::move(frame[slot]) : Datum(*value(slot)));
  }
  return results;
}

void Program::run_dynamic(const Step& step, std::span<const Datum* const> inputs,
                          std::span<Datum* const> outputs, Run& run) {
  run.throw_if_terminated();
  const auto start = run.profile() ? Profile::Clock::now() : Profile::Clock::time_point();
  std::vector<Datum> results = with_context(
      [&] {
        return step.kernel.run_dynamic({*step.node, inputs, run});
      },
      [&] { return step.describe(); });
  for (size_t i = 0; i < outputs.size(); ++i) *outputs[i] = std::move(results.at(i));
  // The nodes within a subgraph have events of their own.
  if (run.profile() && step.node->subgraphs.empty()) run.record(step.node, {}, 0, start);
}

}  // namespace onward
