#include "ort_api/kernels/kernel_context.h"

#include "base/memory/packed_bits.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

OrtValue& output_of(OrtKernelContext& context, size_t index, const Shape& shape) {
  OrtValue& output = context.outputs[index];
  if (!output.has_value()) output = context.make_output(index, shape);
  require(output.shape() == shape, "expected output {} to have the shape {}, got {}", index,
          output.shape(), shape);
  return output;
}

void share_tasks(const OrtKernelContext& context, OrtTaskFunction task, void* data, size_t count,
                 size_t most_batches) {
  require(task != nullptr && count <= INT64_MAX / 2, "expected a function and a count of tasks");
  const auto tasks = static_cast<int64_t>(count);
  const auto batches =
      static_cast<int64_t>(most_batches > 0 ? std::min(most_batches, count) : count);
  const bool is_nested = context.is_sharing_tasks.exchange(true);
  Team alone(1);
  (is_nested ? alone : context.run.team()).for_each(batches, [&](int64_t batch, int) {
    const int64_t end = Team::first_task(tasks, batch + 1, batches);
    for (int64_t i = Team::first_task(tasks, batch, batches); i < end; ++i) task(data, i);
  });
  if (!is_nested) context.is_sharing_tasks = false;
}

}  // namespace

void call_foreign(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error&) {
    throw;
  } catch (...) {
    check(status_of(std::current_exception()));
  }
}

void OrtKernelContext::compute(FunctionRef<OrtStatus*()> kernel) {
  call_foreign([&] { check(kernel()); });
}

std::vector<Tensor> OrtKernelContext::results(const Node& node) const {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& wanted = *node.output(i);
    if (!outputs[i].has_value() && wanted.is_used())
      fail(ErrorCode::kFail, "it did not make output {}", i);
    tensors.push_back(outputs[i].has_value() ? outputs[i].datum().tensor().on_host()
                                             : Tensor(wanted.dtype(), {0}));
  }
  return tensors;
}

OrtValue value_on(const std::shared_ptr<Device>& device, const Tensor& tensor) {
  OrtValue value(tensor);
  const Tensor& stored = value.storage();
  if (&stored.device() == device.get() && (stored.is_on_host() || stored.address().offset == 0))
    return value;
  OrtValue moved = OrtValue::allocated(tensor.dtype(), tensor.shape(), device);
  moved.storage().copy_from(value.storage());
  return moved;
}

OrtValue allocate_in_run(Run& run, const std::shared_ptr<Device>& device, DType dtype,
                         Shape shape) {
  Arena* arena = run.environment().arena_on(*device);
  if (arena == nullptr || dtype == DType::kString)
    return OrtValue::allocated(dtype, std::move(shape), device);
  auto buffer = arena->allocate(packed_size(dtype, element_count(shape)));
  return {dtype, std::move(shape), std::move(buffer), memory_info_of(*device)};
}

void serve_kernel_contexts() {
  using Context = OrtKernelContext;
  serve<&OrtApi::KernelContext_GetInputCount>(
      [](const Context& context, size_t& out) { out = context.inputs.size(); });
  serve<&OrtApi::KernelContext_GetOutputCount>(
      [](const Context& context, size_t& out) { out = context.outputs.size(); });
  // These two give null for an optional operand that the node lacks.
  serve<&OrtApi::KernelContext_GetInput>(
      [](const Context& context, size_t index, const OrtValue*& out) {
        const bool is_there = index < context.inputs.size() && context.inputs[index].has_value();
        out = is_there ? &context.inputs[index] : nullptr;
      });
  serve<&OrtApi::KernelContext_GetOutput>(
      [](Context& context, size_t index, const int64_t* sizes, size_t rank, OrtValue*& out) {
        const Shape shape = given_shape(sizes, rank);
        out = index < context.outputs.size() ? &output_of(context, index, shape) : nullptr;
      });
  serve<&OrtApi::KernelContext_GetLogger>(
      [](const Context& context, const OrtLogger*& out) { out = &context.logger; });
  // Kernels do their work on their device's default stream.
  serve<&OrtApi::KernelContext_GetGPUComputeStream>(
      [](const Context&, void*& out) { out = nullptr; });
  serve<&OrtApi::KernelContext_GetAllocator>(
      [](const Context& context, const OrtMemoryInfo& memory, OrtAllocator*& out) {
        out = new_allocator(memory, context.host.device_for(memory));
      });
  // Any of Onward's allocators of the host's memory can free this.
  serve<&OrtApi::KernelContext_GetScratchBuffer>(
      [](const Context&, const OrtMemoryInfo& memory, size_t bytes, void*& out) {
        require(memory.device.is_host_readable(),
                "a scratch buffer must be on the host; use KernelContext_GetAllocator for '{}'",
                memory.name);
        out = allocate(default_allocator(), bytes);
      });
  serve<&OrtApi::KernelContext_ParallelFor>(
      [](const Context& context, OrtTaskFunction task, size_t count, size_t batches, void* data) {
        share_tasks(context, task, data, count, batches);
      });
}

}  // namespace onward::ort
