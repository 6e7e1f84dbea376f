// Making a plan: shapes, kernels and memory, in one walk over the instructions.

#include <algorithm>
#include <set>

#include "runtime/offset_allocator.h"
#include "runtime/plan.h"

namespace onward {
namespace {

size_t byte_size(const Facts& facts) {
  return product(*facts.shape).value() * size_of(facts.type.dtype);
}

/// Runs the operator's shape function, whose inputs are now all concrete.
void infer_concrete(Inference& inference) {
  inference.node.op().shapes(inference);
  for (size_t i = 0; i < inference.output_count(); ++i) {
    const auto shape = inference.out(i).static_shape();
    require(shape.has_value(), "output {} would have an impossible shape", i);
    element_count(*shape);
  }
}

bool makes_nothing(const Inference& inference) {
  for (size_t i = 0; i < inference.output_count(); ++i) {
    if (product(*inference.out(i).shape) != 0) return false;
  }
  return !inference.node.op().is(kEffect);
}

/// Returns whether the kernel, working in place, only fills the free slots of a cache. The caller's
/// input is then fit for another try if the run fails.
bool only_appends(const Setup& setup) {
  return setup.writes_only_spare_parts() ||
         (setup.node.is("TensorScatter") && setup.node.string("mode") == "linear");
}

class Planner {
 public:
  Planner(const Segment& segment, std::span<const Datum* const> inputs, Run& run,
          const std::vector<bool>& expendable)
      : segment_(segment),
        list_(segment.list()),
        run_(run),
        environment_(run.environment()),
        input_count_(static_cast<int>(inputs.size())),
        computed_(list_.slots.size()),
        storages_(list_.slots.size()),
        workspaces_(environment_.device_count()) {
    plan_.region_count = input_count_ + environment_.device_count();
    for (int i = 0; i < input_count_; ++i) {
      const Tensor& tensor = inputs[i]->tensor();
      computed_[i] = {{tensor.dtype()}, to_dims(tensor.shape())};
      if (segment.is_keyed(i)) computed_[i].constant = tensor.clone();
      storages_[i].location.region = i;
      if (i >= std::ssize(expendable) || !expendable[i]) continue;
      storages_[i].kind = Storage::Kind::kExpendableInput;
      storages_[i].bytes = tensor.byte_size();
    }
  }

  Plan plan() {
    for (; index_ < std::ssize(list_.instructions); ++index_) {
      const Instruction& instruction = list_.instructions[index_];
      with_context([&] { plan_instruction(instruction); }, [&] { return instruction.describe(); });
    }
    for (const int slot : list_.outputs) {
      const Facts& result = facts(slot);
      plan_.results.push_back({result.constant, storages_[segment_.root(slot)].location.region,
                               list_.slots[slot].device, result.type.dtype,
                               result.static_shape().value()});
    }
    for (const OffsetAllocator& workspace : workspaces_) {
      plan_.workspace_bytes.push_back(workspace.size());
    }
    if (!early_.empty()) {
      std::stable_partition(
          plan_.actions.begin(), plan_.actions.end(),
          [&](const Plan::Action& action) { return early_.contains(action.instruction); });
    }
    plan_.stretches = find_stretches(plan_.actions);
    return std::move(plan_);
  }

 private:
  /// A Storage is where a root slot lies.
  struct Storage {
    enum class Kind : uint8_t { kNotOurs, kWorkspace, kOwnBuffer, kExpendableInput };

    Location location;
    Kind kind = Kind::kNotOurs;
    size_t bytes = 0;
  };

  const Facts& facts(int slot) const {
    const Facts& fixed = list_.slots[slot].facts;
    return fixed.constant ? fixed : computed_[slot];
  }

  void plan_instruction(const Instruction& instruction) {
    if (instruction.role == Instruction::Role::kTransfer) return plan_transfer(instruction);
    inputs_.clear();
    for (const int slot : instruction.inputs)
      inputs_.push_back(slot == Slot::kNone ? nullptr : &facts(slot));
    // An instruction's outputs have neighbouring slots.
    const std::span outputs(&computed_[instruction.outputs[0]], instruction.outputs.size());
    for (const int slot : instruction.outputs) computed_[slot].type = list_.slots[slot].facts.type;
    Inference inference(*instruction.node, inputs_, outputs);
    infer_concrete(inference);

    if (instruction.role == Instruction::Role::kShapeQuery) {
      instruction.node->op().elements(inference);
      outputs[0].constant = Tensor::of(*to_ints(*outputs[0].elements), *outputs[0].static_shape());
    } else if (instruction.role == Instruction::Role::kView) {
      if (const auto& source = inputs_[0]->constant) {
        outputs[0].constant = source->reshaped(*outputs[0].static_shape());
      }
    } else {
      Setup setup(inference, environment_.threads());
      const bool is_idle = instruction.for_shapes_only || makes_nothing(inference);
      if (!is_idle) require_room(instruction);
      Launch launch = is_idle ? Launch() : instruction.kernel.prepare(setup);
      if (instruction.at_plan_time) return compute_now(instruction, launch, setup);
      const bool replays = environment_.replays(list_.slots[instruction.outputs[0]].device);
      if (replays && setup.involves_host() && instruction.inputs.empty() &&
          setup.scratch_bytes() == 0)
        early_.insert(&instruction);
      Plan::Action& action = add_action(instruction, std::move(launch), &setup);
      if (const Provider& provider = *environment_.providers()[instruction.node->provider];
          replays && provider.features().replays && !setup.involves_host())
        action.replayed_by = &provider;
      if (instruction.node->op().flops) action.flops = instruction.node->op().flops(inference);
    }
  }

  /// A kernel may prepare tables that are as long as its outputs.
  void require_room(const Instruction& instruction) const {
    for (const int slot : instruction.outputs)
      environment_.arena(list_.slots[slot].device).require_room(byte_size(computed_[slot]));
  }

  void plan_transfer(const Instruction& instruction) {
    const Facts& source = facts(instruction.inputs[0]);
    computed_[instruction.outputs[0]] = {source.type, source.shape};
    const int from = list_.slots[instruction.inputs[0]].device;
    const int to = list_.slots[instruction.outputs[0]].device;
    const bool uploads = from == Environment::kHost;
    Device* device = environment_.arena(uploads ? to : from).device().get();
    Launch launch = [device, uploads, bytes = byte_size(source)](const Call& call) {
      if (bytes == 0) return;
      Stream& stream = call.run().stream(*device);
      if (uploads) return stream.upload(call.output(), call.in(0), bytes);
      stream.download(call.out(), call.input(0), bytes);
    };
    if (environment_.replays(to) &&
        (source.constant || segment_.root(instruction.inputs[0]) < input_count_))
      early_.insert(&instruction);
    add_action(instruction, std::move(launch), nullptr).downloads = !uploads;
  }

  void compute_now(const Instruction& instruction, const Launch& launch, const Setup& setup) {
    std::vector<Location> locations;
    for (const Facts* input : inputs_) {
      locations.push_back({.address = input ? input->constant.value().address() : Address()});
    }
    const Tensor scratch(DType::kUInt8, {static_cast<int64_t>(setup.scratch_bytes())});
    locations.push_back({.address = scratch.address()});
    for (const int slot : instruction.outputs) {
      Facts& output = computed_[slot];
      output.constant.emplace(output.type.dtype, *output.static_shape());
      locations.push_back({.address = output.constant->address()});
    }
    if (launch) launch(Call(locations, inputs_.size(), nullptr, run_, run_.team()));
  }

  Plan::Action& add_action(const Instruction& instruction, Launch launch, const Setup* setup) {
    Plan::Action& action =
        plan_.actions.emplace_back(Plan::Action{&instruction, std::move(launch), {}});
    action.shape = *computed_[instruction.outputs[0]].static_shape();
    action.locations.reserve(instruction.inputs.size() + 1 + instruction.outputs.size());
    for (const int slot : instruction.inputs) action.locations.push_back(location_of(slot));

    const int device = list_.slots[instruction.outputs[0]].device;
    Storage scratch;
    if (setup != nullptr && setup->scratch_bytes() > 0) {
      const auto bytes = static_cast<int64_t>(setup->scratch_bytes());
      scratch = allocate({{DType::kUInt8}, Dims{bytes}}, device, false, action);
    }
    action.locations.push_back(scratch.location);
    for (size_t i = 0; i < instruction.outputs.size(); ++i) {
      place_output(instruction, i, setup, action);
      action.locations.push_back(storages_[instruction.outputs[i]].location);
    }

    release(scratch, device, action);
    for (const auto* slots : {&instruction.inputs, &instruction.outputs}) {
      for (const int slot : *slots) {
        if (slot == Slot::kNone || segment_.last_use(segment_.root(slot)) != index_) continue;
        release(storages_[segment_.root(slot)], list_.slots[slot].device, action);
      }
    }
    return action;
  }

  Location location_of(int slot) {
    if (slot == Slot::kNone) return {};
    const std::optional<Tensor>& constant = facts(slot).constant;
    if (!constant) return storages_[segment_.root(slot)].location;
    if (!list_.slots[slot].facts.constant) plan_.constants.push_back(*constant);
    return {.address = constant->address()};
  }

  void place_output(const Instruction& instruction, size_t output, const Setup* setup,
                    Plan::Action& action) {
    const int slot = instruction.outputs[output];
    const bool escapes = segment_.escapes(slot) || early_.contains(&instruction);
    const auto overwritable = [&](int root) {
      return setup && may_overwrite(instruction, output, root, *setup);
    };
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      if (instruction.inputs[i] == Slot::kNone) continue;
      const int root = segment_.root(instruction.inputs[i]);
      const Storage::Kind kind = storages_[root].kind;
      const bool is_usable = kind == Storage::Kind::kExpendableInput
                                 ? setup && only_appends(*setup)
                                 : kind == Storage::Kind::kWorkspace && !escapes;
      if (is_usable && overwritable(root) && storages_[root].bytes == byte_size(computed_[slot])) {
        storages_[slot] = storages_[root];
        storages_[root].kind = Storage::Kind::kNotOurs;
        return;
      }
    }
    storages_[slot] = allocate(computed_[slot], list_.slots[slot].device, escapes, action);
    if (const int old = list_.slots[slot].replaces; old != Slot::kNone && overwritable(old)) {
      action.overwrites |= !setup->writes_only_spare_parts();
      action.allocations.back().donor = old;
      action.allocations.back().grows = setup->allows_append();
    }
  }

  /// Returns whether this instruction is the last to read `root`, and reads it only in ways that
  /// allow writing there.
  bool may_overwrite(const Instruction& instruction, size_t output, int root,
                     const Setup& setup) const {
    if (segment_.last_use(root) != index_ || facts(root).type.dtype == DType::kString) return false;
    const size_t output_bytes = byte_size(computed_[instruction.outputs[output]]);
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      if (instruction.inputs[i] == Slot::kNone || segment_.root(instruction.inputs[i]) != root)
        continue;
      const bool in_place =
          setup.allows_in_place(i, output) && byte_size(facts(root)) == output_bytes;
      if (!in_place && !(i == 0 && output == 0 && setup.allows_append())) return false;
    }
    return true;
  }

  Storage allocate(const Facts& tensor, int device, bool escapes, Plan::Action& action) {
    const size_t bytes = byte_size(tensor);
    if (!escapes && tensor.type.dtype != DType::kString &&
        environment_.has_memory_pattern(device)) {
      const Address address = {nullptr, workspaces_[device].allocate(bytes)};
      return {{input_count_ + device, address}, Storage::Kind::kWorkspace, bytes};
    }
    const int region = plan_.region_count++;
    action.allocations.push_back({region, device, tensor.type.dtype, *tensor.static_shape()});
    return {{region}, Storage::Kind::kOwnBuffer, bytes};
  }

  void release(Storage& storage, int device, Plan::Action& action) {
    if (storage.kind == Storage::Kind::kWorkspace) {
      workspaces_[device].release(storage.location.address.offset, storage.bytes);
    }
    // A device may still be reading a buffer, so most keep theirs until the segment ends.
    if (storage.kind == Storage::Kind::kOwnBuffer && environment_.has_one_queue(device)) {
      action.releases.push_back(storage.location.region);
    }
    storage.kind = Storage::Kind::kNotOurs;
  }

  const Segment& segment_;
  const InstructionList& list_;
  Run& run_;
  const Environment& environment_;
  int input_count_;
  int index_ = 0;
  std::vector<Facts> computed_;
  std::vector<Storage> storages_;
  std::vector<OffsetAllocator> workspaces_;
  std::vector<const Facts*> inputs_;
  /// These bring data from the host that is there from the start. They go before all others, so
  /// that they interrupt no stretch, and their results cannot share the workspace.
  std::set<const Instruction*> early_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Segment& segment, std::span<const Datum* const> inputs, Run& run,
               const std::vector<bool>& expendable) {
  return Planner(segment, inputs, run, expendable).plan();
}

}  // namespace onward
