// Executing a plan.

#include "base/local_array.h"
#include "runtime/plan.h"
#include "runtime/targets.h"

namespace onward {
namespace {

class Executor {
 public:
  Executor(const Plan& plan, std::span<const Datum* const> inputs, Run& run)
      : plan_(plan),
        inputs_(inputs),
        run_(run),
        regions_(plan.region_count),
        buffers_(plan.region_count) {
    size_t region = 0;
    for (const Datum* input : inputs) regions_[region++] = input->tensor().address();
    for (int device = 0; device < std::ssize(plan.workspace_bytes); ++device, ++region) {
      const size_t bytes = plan.workspace_bytes[device];
      if (bytes > 0)
        bind(region, run.environment().arena(device).allocate(bytes, Arena::Fit::kRoomiest));
    }
  }

  /// Arranges for a result to be made in `target`, unless it is a constant or a view of an input,
  /// or shares its storage with a result that has a target already.
  void bind_target(const Plan::Result& result, const Tensor& target) {
    if (result.constant || result.region < std::ssize(inputs_) || buffers_[result.region]) return;
    if (can_kernels_write(target, run_.environment(), result.device))
      bind(result.region, target.buffer(), target.address().offset);
  }

  void execute() {
    const std::span actions(plan_.actions);
    size_t next = 0;
    for (const Plan::Stretch& stretch : plan_.stretches) {
      if (run_.profile() != nullptr) break;  // It times each launch by itself.
      while (next < stretch.begin) perform(actions[next++]);
      replay(stretch, actions.subspan(stretch.begin, stretch.end - stretch.begin));
      next = stretch.end;
    }
    while (next < actions.size()) perform(actions[next++]);
  }

  Tensor result(const Plan::Result& result) const {
    if (result.constant) return *result.constant;
    if (result.region < std::ssize(inputs_)) {
      const Tensor& input = inputs_[result.region]->tensor();
      return {result.dtype, result.shape, input.buffer(), input.address().offset};
    }
    return {result.dtype, result.shape, buffers_[result.region], regions_[result.region].offset};
  }

 private:
  void perform(const Plan::Action& action) {
    run_.throw_if_terminated();
    make_ready(action);
    launch(action);
    for (const int region : action.releases) buffers_[region].reset();
  }

  void replay(const Plan::Stretch& stretch, std::span<const Plan::Action> actions) {
    run_.throw_if_terminated();
    for (const Plan::Action& action : actions) make_ready(action);
    const LocalArray<Address> addresses(stretch.regions.size());
    std::ranges::transform(stretch.regions, addresses.begin(),
                           [&](int region) { return regions_[region]; });
    stretch.replayer->queue(run_, addresses, [&] {
      for (const Plan::Action& action : actions) launch(action);
    });
  }

  /// Does all that must come before the launch.
  void make_ready(const Plan::Action& action) {
    const bool commits = action.overwrites && !run_.is_committed();
    // A device reports bad data late, and what it made of that must reach no host or variable.
    if (action.downloads || commits) run_.check();
    if (commits) run_.commit();
    for (const Plan::Allocation& allocation : action.allocations)
      with_context([&] { allocate(allocation); }, [&] { return action.instruction->describe(); });
  }

  void bind(size_t region, std::shared_ptr<Buffer> buffer, size_t offset = 0) {
    regions_[region] = {buffer->handle(), offset};
    buffers_[region] = std::move(buffer);
  }

  void allocate(const Plan::Allocation& wanted) {
    if (buffers_[wanted.region]) return;  // It is a target.
    if (wanted.dtype == DType::kString) {
      return bind(wanted.region, Tensor(wanted.dtype, wanted.shape).buffer());
    }
    const size_t bytes = product(wanted.shape) * size_of(wanted.dtype);
    if (wanted.donor != Slot::kNone) {
      const Tensor& old = inputs_[wanted.donor]->tensor();
      const size_t offset = old.address().offset;
      if (old.is_exclusive() && old.buffer()->size() - offset >= bytes) {
        return bind(wanted.region, old.buffer(), offset);
      }
    }
    bind(wanted.region,
         run_.environment().arena(wanted.device).allocate(bytes * (wanted.grows ? 2 : 1)));
  }

  void launch(const Plan::Action& action) {
    if (!action.launch) return;
    const Call call(action.locations, action.instruction->inputs.size(), regions_.begin(), run_,
                    run_.team());
    const auto act = [&] {
      if (run_.profile() == nullptr) return action.launch(call);
      const auto start = Profile::Clock::now();
      action.launch(call);
      run_.record(action.instruction->node, action.shape, action.flops, start);
    };
    with_context(act, [&] { return action.instruction->describe(); });
  }

  const Plan& plan_;
  std::span<const Datum* const> inputs_;
  Run& run_;
  LocalArray<Address> regions_;
  LocalArray<std::shared_ptr<Buffer>> buffers_;
};

}  // namespace

void execute(const Plan& plan, std::span<const Datum* const> inputs,
             std::span<Datum* const> outputs, std::span<const Delivery> deliveries, Run& run) {
  Executor executor(plan, inputs, run);
  for (size_t i = 0; i < deliveries.size(); ++i) {
    if (const Tensor* target = deliveries[i].target) executor.bind_target(plan.results[i], *target);
  }
  // The buffers go back to arenas that other runs share, so no device may still be using them.
  try {
    executor.execute();
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor result = executor.result(plan.results[i]);
      const bool moves = !deliveries.empty() && deliveries[i].is_for_host && !result.is_on_host();
      *outputs[i] = moves ? run.transfer(result, *host_device()) : std::move(result);
    }
  } catch (...) {
    run.synchronize();
    throw;
  }
  run.synchronize();
}

}  // namespace onward
