#include <algorithm>
#include <cstring>

#include "emulator.h"

namespace onward::gpu::cuda::fake {
namespace {

using enum Result;

constexpr size_t kMemory = size_t{1} << 30;
constexpr size_t kMargin = 256;
constexpr auto kInvalidValue = static_cast<Result>(1);
/// The host would crash if it followed a pointer with this bit.
constexpr Pointer kDeviceBit = Pointer{1} << 60;

struct Module {
  Gpu* gpu;
  std::string source;
  std::string name = {};
  std::optional<Emulator> kernel = {};
  uint32_t most_shared_bytes = 48 << 10;
};

bool is_initialized() { return world().owner == os::process_id(); }

Gpu& gpu_of(int handle) {
  expect(is_initialized(), "cuInit has not been called");
  return world().gpus.at(handle - 100);
}

Result enqueue(Handle stream, Step step) {
  world().stream(stream).submit(std::move(step));
  return world().current().sticky;
}

/// Counts the captures that this thread has begun, during which it may not allocate or wait.
thread_local int own_captures = 0;
void expect_no_capture() { expect(own_captures == 0, "a call is not allowed during a capture"); }

struct Graph {
  Gpu* gpu;
  std::vector<Step> steps;
};

struct Event {
  FakeStream* stream = nullptr;
  /// This is false from when the event is recorded until its stream gets there.
  std::shared_ptr<bool> has_happened = std::make_shared<bool>(true);
};

void count_copy(const void* host, size_t bytes) {
  if (!world().is_pinned(host, bytes))
    world().counts["pageable bytes"] += static_cast<int64_t>(bytes);
}

/// Turns a pointer of the device's into the host's. Kernels reach pinned memory as it is.
void translate(Work& work, const Module& module, std::span<uint64_t> arguments, size_t i) {
  uint64_t& pointer = arguments[i];
  if (pointer == 0 || world().is_pinned(reinterpret_cast<void*>(pointer), 1)) return;
  if (world().allocation_at(pointer) == nullptr)
    misuse(text("word {} of {}'s arguments, {:#x}, is in no allocation", i, module.name, pointer));
  pointer = reinterpret_cast<uintptr_t>(work.use(pointer, 0));
}

}  // namespace

EXPORT Result cuInit(uint32_t flags) {
  CALL(Result);
  expect(flags == 0, "cuInit takes no flags");
  if (world().gpus.empty()) return kNoDevice;
  if (world().owner == 0) world().owner = os::process_id();
  return is_initialized() ? kSuccess : kNotInitialized;
}

EXPORT Result cuDriverGetVersion(int* version) {
  *version = std::stoi(setting("DOUBLE_DRIVER", "13000"));
  return kSuccess;
}

EXPORT Result cuGetErrorName(Result result, const char** name) {
  static const std::map<int, const char*> names = {{2, "CUDA_ERROR_OUT_OF_MEMORY"},
                                                   {701, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"},
                                                   {719, "CUDA_ERROR_LAUNCH_FAILED"}};
  const auto it = names.find(static_cast<int>(result));
  *name = it != names.end() ? it->second : nullptr;
  return *name != nullptr ? kSuccess : kInvalidValue;
}

EXPORT Result cuDeviceGetCount(int* count) {
  if (!is_initialized()) return kNotInitialized;
  *count = static_cast<int>(world().gpus.size());
  return kSuccess;
}

/// A handle differs from its ordinal, so that mixing them up shows.
EXPORT Result cuDeviceGet(int* handle, int ordinal) {
  gpu_of(*handle = ordinal + 100);
  return kSuccess;
}

EXPORT Result cuDeviceGetName(char* name, int size, int handle) {
  std::snprintf(name, size, "Double %d", gpu_of(handle).capability);
  return kSuccess;
}

EXPORT Result cuDeviceGetAttribute(int* value, Attribute attribute, int handle) {
  const int capability = gpu_of(handle).capability;
  *value = attribute == Attribute::kMajor   ? capability / 10
           : attribute == Attribute::kMinor ? capability % 10
                                            : 2;
  return kSuccess;
}

EXPORT Result cuDeviceTotalMem_v2(size_t* bytes, int) {
  *bytes = kMemory;
  return kSuccess;
}

EXPORT Result cuDevicePrimaryCtxRetain(Handle* context, int handle) {
  CALL(Result);
  gpu_of(handle).is_retained = true;
  *context = &gpu_of(handle);
  return kSuccess;
}

EXPORT Result cuCtxPushCurrent_v2(Handle context) {
  CALL(Result);
  expect(std::ranges::any_of(world().gpus,
                             [&](const Gpu& gpu) { return &gpu == context && gpu.is_retained; }),
         "there is no such context");
  context_stack().push_back(static_cast<Gpu*>(context));
  return kSuccess;
}

EXPORT Result cuCtxPopCurrent_v2(Handle* context) {
  *context = &world().current();
  context_stack().pop_back();
  return kSuccess;
}

EXPORT Result cuCtxSynchronize() {
  CALL(Result);
  for (FakeStream* stream : world().streams) {
    if (stream->gpu != &world().current()) continue;
    expect(!stream->capture, "the context is waited for during a capture");
    stream->drain();
  }
  return world().current().sticky;
}

/// Fresh memory holds NaN.
EXPORT Result cuMemAlloc_v2(Pointer* pointer, size_t bytes) {
  CALL(Result);
  Gpu& gpu = world().current();
  expect_no_capture();
  expect(bytes > 0, "an allocation is empty");
  if (gpu.sticky != kSuccess) return gpu.sticky;
  if (bytes > kMemory - world().counts["bytes"]) return kOutOfMemory;
  std::vector<std::byte> memory(bytes + 3 * kMargin, std::byte{0xFF});
  std::byte* start =
      memory.data() + kMargin + -reinterpret_cast<uintptr_t>(memory.data()) % kMargin;
  *pointer = reinterpret_cast<Pointer>(start) | kDeviceBit;
  world().allocations[*pointer] = {&gpu, bytes, std::move(memory), start};
  world().counts["bytes"] += static_cast<int64_t>(bytes);
  return kSuccess;
}

EXPORT Result cuMemFree_v2(Pointer pointer) {
  CALL(Result);
  expect_no_capture();
  const auto it = world().allocations.find(pointer);
  expect(it != world().allocations.end(), "what is freed is no allocation");
  expect(it->second.gpu == &world().current(), "what is freed is another context's");
  expect(it->second.pending == 0, "what is freed is in use by queued work");
  world().counts["bytes"] -= static_cast<int64_t>(it->second.bytes);
  world().allocations.erase(it);
  return kSuccess;
}

EXPORT Result cuMemHostAlloc(void** pointer, size_t bytes, uint32_t) {
  CALL(Result);
  world().current();
  expect_no_capture();
  auto* start = new std::byte[bytes];
  world().pinned[start] = bytes;
  *pointer = start;
  return kSuccess;
}

EXPORT Result cuMemFreeHost(void* pointer) {
  CALL(Result);
  world().pinned.erase(static_cast<std::byte*>(pointer));
  delete[] static_cast<std::byte*>(pointer);
  return kSuccess;
}

EXPORT Result cuPointerGetAttribute(void* value, int32_t attribute, Pointer pointer) {
  CALL(Result);
  expect(attribute == kPointerDevice, "the double lacks that attribute");
  const Allocation* found = world().allocation_at(pointer);
  if (found == nullptr) return kInvalidValue;
  *static_cast<int*>(value) = found->gpu->ordinal;
  return kSuccess;
}

EXPORT Result cuMemcpyHtoDAsync_v2(Pointer target, const void* source, size_t bytes,
                                   Handle stream) {
  CALL(Result);
  count_copy(source, bytes);
  return enqueue(stream, [=] {
    Work work;
    work.run = [=, to = work.use(target, bytes)] { std::memcpy(to, source, bytes); };
    return work;
  });
}

EXPORT Result cuMemcpyDtoHAsync_v2(void* target, Pointer source, size_t bytes, Handle stream) {
  CALL(Result);
  count_copy(target, bytes);
  return enqueue(stream, [=] {
    world().counts["bytes to the host"] += static_cast<int64_t>(bytes);
    Work work;
    work.run = [=, from = work.use(source, bytes)] { std::memcpy(target, from, bytes); };
    return work;
  });
}

EXPORT Result cuStreamCreate(Handle* stream, uint32_t flags) {
  CALL(Result);
  *stream =
      *world().streams.insert(new FakeStream{&world().current(), flags == kBlockingStream}).first;
  return kSuccess;
}

/// An error that is injected here stands for a kernel's, and lasts.
EXPORT Result cuStreamSynchronize(Handle stream) {
  const std::lock_guard lock(world().mutex);
  if (const int error = begin_call(__func__)) world().current().sticky = static_cast<Result>(error);
  expect_no_capture();
  world().stream(stream).drain();
  return world().current().sticky;
}

/// Work is never ready at the first asking.
EXPORT Result cuStreamQuery(Handle stream) {
  CALL(Result);
  FakeStream& own = world().stream(stream);
  if (!own.queue.empty() && world().counts[__func__] % 2 == 1) return Result::kNotReady;
  own.drain(false);
  return own.queue.empty() ? world().current().sticky : kNotReady;
}

EXPORT Result cuStreamDestroy_v2(Handle stream) {
  CALL(Result);
  FakeStream* own = &world().stream(stream);
  own->drain();
  world().streams.erase(own);
  delete own;
  return kSuccess;
}

EXPORT Result cuStreamBeginCapture_v2(Handle stream, int32_t mode) {
  CALL(Result);
  FakeStream& own = world().stream(stream);
  expect(!own.capture, "a stream is being captured already");
  expect(!own.is_blocking && mode == kCaptureInThread,
         "this capture would make other threads' calls fail");
  own.capture.emplace();
  ++own_captures;
  return kSuccess;
}

/// The capture ends even if this fails.
EXPORT Result cuStreamEndCapture(Handle stream, Handle* graph) {
  const std::lock_guard lock(world().mutex);
  std::optional<std::vector<Step>> steps =
      std::exchange(world().stream(stream).capture, std::nullopt);
  if (!steps || own_captures-- == 0) misuse("this thread has begun no capture of the stream");
  if (const int error = begin_call(__func__)) return static_cast<Result>(error);
  *graph = make_object(Graph{&world().current(), *std::move(steps)});
  return kSuccess;
}

EXPORT Result cuGraphInstantiateWithFlags(Handle* executable, Handle graph, uint64_t flags) {
  CALL(Result);
  expect(flags == 0, "the double lacks a graph's flags");
  *executable = make_object(as<Graph>(graph));
  return kSuccess;
}

EXPORT Result cuGraphLaunch(Handle executable, Handle stream) {
  CALL(Result);
  expect(as<Graph>(executable).gpu == &world().current(), "a graph is another context's");
  for (const Step& step : as<Graph>(executable).steps) world().stream(stream).submit(step);
  return world().current().sticky;
}

EXPORT Result cuGraphDestroy(Handle graph) { return destroy_object<Graph, Result>(graph); }
EXPORT Result cuGraphExecDestroy(Handle graph) { return destroy_object<Graph, Result>(graph); }

EXPORT Result cuEventCreate(Handle* event, uint32_t) {
  CALL(Result);
  world().current();
  *event = new Event;
  return kSuccess;
}

EXPORT Result cuEventRecord(Handle event, Handle stream) {
  CALL(Result);
  as<Event>(event) = {&world().stream(stream), std::make_shared<bool>(false)};
  return enqueue(stream, [flag = as<Event>(event).has_happened] {
    return Work{.run = [flag] { *flag = true; }};
  });
}

/// It does the stream's work up to the event, and no more.
EXPORT Result cuEventSynchronize(Handle event) {
  CALL(Result);
  expect_no_capture();
  const Event& own = as<Event>(event);
  while (!*own.has_happened && !own.stream->queue.empty()) own.stream->do_next();
  return world().current().sticky;
}

EXPORT Result cuEventDestroy_v2(Handle event) {
  delete &as<Event>(event);
  return kSuccess;
}

EXPORT Result cuModuleLoadData(Handle* module, const void* image) {
  CALL(Result);
  Gpu& gpu = world().current();
  const std::string_view code = static_cast<const char*>(image);
  expect(code.starts_with(kImageStart), "an image is no machine code");
  const int target = std::atoi(&code[kImageStart.size()]);
  expect(target / 10 == gpu.capability / 10 && target <= gpu.capability,
         "an image is for another GPU");
  *module = new Module{&gpu, std::string(code.substr(code.find('\n')))};
  return kSuccess;
}

EXPORT Result cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  CALL(Result);
  auto& own = *static_cast<Module*>(module);
  expect(own.gpu == &world().current(), "a module is another context's");
  own.name = name;
  own.kernel.emplace(name, own.source);
  *function = module;
  return kSuccess;
}

EXPORT Result cuFuncSetAttribute(Handle function, int32_t attribute, int value) {
  CALL(Result);
  expect(attribute == kMostSharedBytes, "the double lacks that attribute");
  expect(value <= (world().current().capability >= 80 ? 99 : 64) << 10,
         "some GPUs have less shared memory");
  static_cast<Module*>(function)->most_shared_bytes = value;
  return kSuccess;
}

EXPORT Result cuLaunchKernel(Handle function, uint32_t grid_x, uint32_t grid_y, uint32_t grid_z,
                             uint32_t block_x, uint32_t block_y, uint32_t block_z,
                             uint32_t shared_bytes, Handle stream, void** parameters,
                             void** extra) {
  CALL(Result);
  Gpu& gpu = world().current();
  expect(grid_x >= 1 && grid_x <= INT32_MAX && grid_y == 1 && grid_z == 1,
         "a grid is out of range");
  expect(block_x >= 1 && block_x <= 1024 && block_y == 1 && block_z == 1,
         "a block is out of range");
  expect(extra == nullptr, "the double lacks extras");
  const auto& module = *static_cast<const Module*>(function);
  const Emulator& kernel = module.kernel.value();
  expect(module.gpu == &gpu, "a function is another context's");
  expect(block_x == kernel.bound(), "a block is not what its kernel was compiled for");
  expect(shared_bytes <= module.most_shared_bytes, "a kernel has too much shared memory");
  // Each parameter takes whole words here, and a struct's pointers are known by their bit.
  std::vector<uint64_t> given;
  std::vector<size_t> pointers;
  for (const int size : kernel.parameters()) {
    const size_t first = given.size();
    const size_t bytes = size == Emulator::kPointer ? sizeof(Pointer) : size;
    given.resize(first + (bytes + 7) / 8);
    std::memcpy(&given[first], *parameters++, bytes);
    for (size_t i = first; i < given.size(); ++i) {
      if (size == Emulator::kPointer || (size > 8 && (given[i] & kDeviceBit) != 0))
        pointers.push_back(i);
    }
  }
  const bool has_long_parameters = std::stoi(setting("DOUBLE_DRIVER", "13000")) >= 12010;
  expect(given.size() * 8 <= (has_long_parameters ? 32'764 : 4096),
         "a kernel has too many parameters");
  return enqueue(stream, [=, &module, &kernel] {
    Work work;
    std::vector<uint64_t> arguments = given;
    for (const size_t i : pointers) translate(work, module, arguments, i);
    work.run = [=, &kernel] { kernel.run(grid_x, block_x, arguments.data()); };
    return work;
  });
}

}  // namespace onward::gpu::cuda::fake
