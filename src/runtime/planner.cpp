// Making a plan: shapes, kernels and memory, in one walk over the steps.

#include <algorithm>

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

class Planner {
 public:
  Planner(const Stage& stage, std::span<const Datum* const> inputs, Run& run)
      : stage_(stage),
        list_(stage.list()),
        run_(run),
        environment_(run.environment()),
        input_count_(static_cast<int>(inputs.size())),
        computed_(list_.slots.size()),
        places_(list_.slots.size()),
        workspaces_(environment_.device_count()) {
    plan_.region_count = input_count_ + environment_.device_count();
    for (int i = 0; i < input_count_; ++i) {
      const Tensor& tensor = inputs[i]->tensor();
      computed_[i] = {{tensor.dtype()}, to_dims(tensor.shape())};
      if (stage.is_keyed(i)) computed_[i].constant = tensor.clone();
      places_[i].location.region = i;
    }
  }

  Plan plan() {
    for (; index_ < std::ssize(list_.steps); ++index_) {
      const Step& step = list_.steps[index_];
      with_context([&] { plan_step(step); }, [&] { return step.describe(); });
    }
    for (const int slot : list_.outputs) {
      const Facts& result = facts(slot);
      plan_.results.push_back({result.constant, places_[stage_.root(slot)].location.region,
                               result.type.dtype, result.static_shape().value()});
    }
    for (const OffsetAllocator& workspace : workspaces_) {
      plan_.workspace_bytes.push_back(workspace.size());
    }
    return std::move(plan_);
  }

 private:
  /// The storage of a root slot.
  struct Place {
    enum class Kind : uint8_t { kNotOurs, kWorkspace, kOwnBuffer };

    Location location;
    Kind kind = Kind::kNotOurs;
    size_t bytes = 0;
  };

  const Facts& facts(int slot) const {
    const Facts& fixed = list_.slots[slot].facts;
    return fixed.constant ? fixed : computed_[slot];
  }

  void plan_step(const Step& step) {
    if (step.role == Step::Role::kTransfer) return plan_transfer(step);
    inputs_.clear();
    for (const int slot : step.inputs)
      inputs_.push_back(slot == Slot::kNone ? nullptr : &facts(slot));
    // A step's outputs have neighbouring slots.
    const std::span outputs(&computed_[step.outputs[0]], step.outputs.size());
    for (const int slot : step.outputs) computed_[slot].type = list_.slots[slot].facts.type;
    Inference inference(*step.node, inputs_, outputs);
    infer_concrete(inference);

    if (step.role == Step::Role::kShapeQuery) {
      step.node->op().elements(inference);
      outputs[0].constant = Tensor::of(*to_ints(*outputs[0].elements), *outputs[0].static_shape());
    } else if (step.role == Step::Role::kView) {
      if (const auto& source = inputs_[0]->constant) {
        outputs[0].constant = source->reshaped(*outputs[0].static_shape());
      }
    } else {
      Setup setup(inference, environment_.threads());
      const bool is_idle = step.for_shapes_only || makes_nothing(inference);
      if (!is_idle) require_room(step);
      Launch launch = is_idle ? Launch() : step.kernel.prepare(setup);
      if (step.at_plan_time) return compute_now(step, launch, setup);
      Plan::Action& action = add_action(step, std::move(launch), &setup);
      if (step.node->op().flops) action.flops = step.node->op().flops(inference);
    }
  }

  /// A kernel may prepare tables that are as long as its outputs.
  void require_room(const Step& step) const {
    for (const int slot : step.outputs)
      environment_.arena(list_.slots[slot].device).require_room(byte_size(computed_[slot]));
  }

  void plan_transfer(const Step& step) {
    const Facts& source = facts(step.inputs[0]);
    computed_[step.outputs[0]] = {source.type, source.shape};
    const int from = list_.slots[step.inputs[0]].device;
    const int to = list_.slots[step.outputs[0]].device;
    const bool uploads = from == Environment::kHost;
    Device* device = environment_.arena(uploads ? to : from).device().get();
    Launch launch = [device, uploads, bytes = byte_size(source)](const Call& call) {
      if (bytes == 0) return;
      Stream& stream = call.run().stream(*device);
      if (uploads) return stream.upload(call.output(), call.in(0), bytes);
      stream.download(call.out(), call.input(0), bytes);
    };
    add_action(step, std::move(launch), nullptr).downloads = !uploads;
  }

  void compute_now(const Step& step, const Launch& launch, const Setup& setup) {
    std::vector<Location> locations;
    for (const Facts* input : inputs_) {
      locations.push_back({.address = input ? input->constant.value().address() : Address()});
    }
    const Tensor scratch(DType::kUInt8, {static_cast<int64_t>(setup.scratch_bytes())});
    locations.push_back({.address = scratch.address()});
    for (const int slot : step.outputs) {
      Facts& output = computed_[slot];
      output.constant.emplace(output.type.dtype, *output.static_shape());
      locations.push_back({.address = output.constant->address()});
    }
    if (launch) launch(Call(locations, inputs_.size(), nullptr, run_, run_.team()));
  }

  Plan::Action& add_action(const Step& step, Launch launch, const Setup* setup) {
    Plan::Action& action = plan_.actions.emplace_back(Plan::Action{&step, std::move(launch), {}});
    action.shape = *computed_[step.outputs[0]].static_shape();
    action.locations.reserve(step.inputs.size() + 1 + step.outputs.size());
    for (const int slot : step.inputs) action.locations.push_back(location_of(slot));

    const int device = list_.slots[step.outputs[0]].device;
    Place scratch;
    if (setup != nullptr && setup->scratch_bytes() > 0) {
      const auto bytes = static_cast<int64_t>(setup->scratch_bytes());
      scratch = allocate({{DType::kUInt8}, Dims{bytes}}, device, false, action);
    }
    action.locations.push_back(scratch.location);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      place_output(step, i, setup, action);
      action.locations.push_back(places_[step.outputs[i]].location);
    }

    release(scratch, device, action);
    for (const auto* slots : {&step.inputs, &step.outputs}) {
      for (const int slot : *slots) {
        if (slot == Slot::kNone || stage_.last_use(stage_.root(slot)) != index_) continue;
        release(places_[stage_.root(slot)], list_.slots[slot].device, action);
      }
    }
    return action;
  }

  Location location_of(int slot) {
    if (slot == Slot::kNone) return {};
    const std::optional<Tensor>& constant = facts(slot).constant;
    if (!constant) return places_[stage_.root(slot)].location;
    if (!list_.slots[slot].facts.constant) plan_.constants.push_back(*constant);
    return {.address = constant->address()};
  }

  void place_output(const Step& step, size_t output, const Setup* setup, Plan::Action& action) {
    const int slot = step.outputs[output];
    const bool escapes = stage_.escapes(slot);
    const auto overwritable = [&](int root) {
      return setup && may_overwrite(step, output, root, *setup);
    };
    for (size_t i = 0; i < step.inputs.size() && !escapes; ++i) {
      if (step.inputs[i] == Slot::kNone) continue;
      const int root = stage_.root(step.inputs[i]);
      if (places_[root].kind == Place::Kind::kWorkspace && overwritable(root) &&
          places_[root].bytes == byte_size(computed_[slot])) {
        places_[slot] = places_[root];
        places_[root].kind = Place::Kind::kNotOurs;
        return;
      }
    }
    places_[slot] = allocate(computed_[slot], list_.slots[slot].device, escapes, action);
    if (const int old = list_.slots[slot].replaces; old != Slot::kNone && overwritable(old)) {
      action.overwrites = true;
      action.allocations.back().donor = old;
      action.allocations.back().grows = setup->allows_append();
    }
  }

  /// Whether this step is the last to read `root`, and reads it only in ways that allow writing
  /// there.
  bool may_overwrite(const Step& step, size_t output, int root, const Setup& setup) const {
    if (stage_.last_use(root) != index_ || facts(root).type.dtype == DType::kString) return false;
    const size_t output_bytes = byte_size(computed_[step.outputs[output]]);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] == Slot::kNone || stage_.root(step.inputs[i]) != root) continue;
      const bool in_place =
          setup.allows_in_place(i, output) && byte_size(facts(root)) == output_bytes;
      if (!in_place && !(i == 0 && output == 0 && setup.allows_append())) return false;
    }
    return true;
  }

  Place allocate(const Facts& tensor, int device, bool escapes, Plan::Action& action) {
    const size_t bytes = byte_size(tensor);
    if (!escapes && tensor.type.dtype != DType::kString &&
        environment_.has_memory_pattern(device)) {
      const Address address = {nullptr, workspaces_[device].allocate(bytes)};
      return {{input_count_ + device, address}, Place::Kind::kWorkspace, bytes};
    }
    const int region = plan_.region_count++;
    action.allocations.push_back({region, device, tensor.type.dtype, *tensor.static_shape()});
    return {{region}, Place::Kind::kOwnBuffer, bytes};
  }

  void release(Place& place, int device, Plan::Action& action) {
    if (place.kind == Place::Kind::kWorkspace) {
      workspaces_[device].release(place.location.address.offset, place.bytes);
    }
    // A device may still be reading a buffer, so most keep theirs until the stage ends.
    if (place.kind == Place::Kind::kOwnBuffer && environment_.has_one_queue(device)) {
      action.releases.push_back(place.location.region);
    }
    place.kind = Place::Kind::kNotOurs;
  }

  const Stage& stage_;
  const StepList& list_;
  Run& run_;
  const Environment& environment_;
  int input_count_;
  int index_ = 0;
  std::vector<Facts> computed_;
  std::vector<Place> places_;
  std::vector<OffsetAllocator> workspaces_;
  std::vector<const Facts*> inputs_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Stage& stage, std::span<const Datum* const> inputs, Run& run) {
  return Planner(stage, inputs, run).plan();
}

}  // namespace onward
