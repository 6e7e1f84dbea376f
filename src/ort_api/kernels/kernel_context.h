// One call of a custom operator's or a plug-in's kernel.
#pragma once

#include "ort_api/kernels/kernel_info.h"
#include "runtime/run.h"

namespace onward::ort {

struct OrtKernelContext {
  /// Gives the memory for an output, once the kernel has said what shape that has.
  using MakeOutput = FunctionRef<OrtValue(size_t output, Shape shape)>;

  const KernelHost& host;
  Run& run;
  /// An absent input has no value, and nor has an output that the kernel has not asked for.
  std::vector<OrtValue> inputs;
  std::vector<OrtValue> outputs;
  MakeOutput make_output;
  OrtLogger logger = {run.logger()};
  /// This is set during a `KernelContext_ParallelFor`, since the loops of a team do not nest.
  mutable std::atomic<bool> is_sharing_tasks = false;

  /// Calls the kernel. Those of older libraries throw their errors, where newer ones return them.
  void compute(FunctionRef<OrtStatus*()> kernel);
  /// Returns the node's outputs on the host. One that nothing reads need not have been made.
  std::vector<Tensor> results(const Node& node) const;
};

/// Returns the tensor as a kernel on `device` takes it, which may need a copy. Off the host that is
/// at the start of a block, since the block may be a handle.
OrtValue value_on(const std::shared_ptr<Device>& device, const Tensor& tensor);

/// Makes an uninitialised tensor in the run's arena on this device.
OrtValue allocate_in_run(Run& run, const std::shared_ptr<Device>& device, DType dtype, Shape shape);

/// Calls a library's code, and makes an Error of whatever it throws.
void call_foreign(FunctionRef<void()> work);

}  // namespace onward::ort
