#include "providers/gpu/kernels/libraries.h"

#include "base/local_array.h"
#include "runtime/run.h"

namespace onward::gpu {

Offer ask_library(const Gpu& gpu, const Problem& problem) {
  GpuStream lent(gpu.device);
  return gpu.device.driver().offer(problem, lent.idle_queue());
}

Launch run_routine(Setup& s, const Gpu& gpu, Routine routine, std::vector<Array> operands) {
  const Array room = scratch(s, DType::kUInt8, static_cast<int64_t>(routine.scratch_bytes));
  return [room, &device = gpu.device, routine = std::move(routine),
          operands = std::move(operands)](const Call& call) {
    credit(call, routine.library);
    const LocalArray<Address, 12> addresses(operands.size());
    std::ranges::transform(operands, addresses.begin(),
                           [&](const Array& each) { return each.locate(call); });
    routine.run(stream_of(call, device).queue(), addresses, room.locate(call));
  };
}

Launch library_or_own(Setup& s, const Gpu& gpu, const Problem& problem, std::vector<Array> operands,
                      FunctionRef<Launch()> own) {
  Offer offer = ask_library(gpu, problem);
  if (auto* refusal = std::get_if<Refusal>(&offer))
    return fall_back(gpu, std::move(*refusal), own());
  return run_routine(s, gpu, std::get<Routine>(std::move(offer)), std::move(operands));
}

Launch fall_back(const Gpu& gpu, Refusal refusal, Launch own) {
  return [warnings = gpu.warnings, refusal = std::move(refusal),
          own = std::move(own)](const Call& call) {
    if (refusal.is_unexpected && warnings->is_new(refusal.reason)) {
      call.run().logger().write(Severity::kWarning, "a slower kernel stands in for a library: {}",
                                refusal.reason);
    }
    if (Profile* profile = call.run().profile()) {
      profile->current.refusal = refusal.reason;
      profile->current.is_unexpected = refusal.is_unexpected;
    }
    own(call);
  };
}

}  // namespace onward::gpu
