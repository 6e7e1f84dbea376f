#include "providers/gpu/kernels/libraries.h"

#include "runtime/run.h"

namespace onward::gpu {

Launch library_or_own(Setup& s, const Gpu& gpu, Offer offer, const Array& first,
                      const Array& second, const Array& result, FunctionRef<Launch()> own) {
  if (auto* refusal = std::get_if<Refusal>(&offer))
    return fall_back(gpu, std::move(*refusal), own());
  auto& routine = std::get<Routine>(offer);
  const Array room = scratch(s, DType::kUInt8, static_cast<int64_t>(routine.scratch_bytes));
  return [=, &device = gpu.device, routine = std::move(routine)](const Call& call) {
    credit(call, routine.library);
    routine.run(stream_of(call, device).queue(), first.locate(call), second.locate(call),
                result.locate(call), room.locate(call));
  };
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
