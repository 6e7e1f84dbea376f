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
  std::optional<Emulator> kernel = {};
};

bool is_initialized() { return world().owner == os::process_id(); }

Gpu& gpu_of(int handle) {
  expect(is_initialized(), "cuInit has not been called");
  return world().gpus.at(handle - 100);
}

Result enqueue(Handle stream, Work work) {
  world().stream(stream).queue.push_back(std::move(work));
  return world().current().sticky;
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
    if (stream->gpu == &world().current()) stream->drain();
  }
  return world().current().sticky;
}

/// Fresh memory holds NaN.
EXPORT Result cuMemAlloc_v2(Pointer* pointer, size_t bytes) {
  CALL(Result);
  Gpu& gpu = world().current();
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
  *pointer = new std::byte[bytes];
  return kSuccess;
}

EXPORT Result cuMemFreeHost(void* pointer) {
  CALL(Result);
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
  Work work;
  work.run = [=, to = work.use(target, bytes)] { std::memcpy(to, source, bytes); };
  return enqueue(stream, std::move(work));
}

EXPORT Result cuMemcpyDtoHAsync_v2(void* target, Pointer source, size_t bytes, Handle stream) {
  CALL(Result);
  Work work;
  work.run = [=, from = work.use(source, bytes)] { std::memcpy(target, from, bytes); };
  return enqueue(stream, std::move(work));
}

EXPORT Result cuStreamCreate(Handle* stream, uint32_t) {
  CALL(Result);
  *stream = *world().streams.insert(new FakeStream{&world().current()}).first;
  return kSuccess;
}

/// An error that is injected here stands for a kernel's, and lasts.
EXPORT Result cuStreamSynchronize(Handle stream) {
  const std::lock_guard lock(world().mutex);
  if (const int error = begin_call(__func__)) world().current().sticky = static_cast<Result>(error);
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
  own.kernel.emplace(name, own.source);
  *function = module;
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
  expect(shared_bytes == 0 && extra == nullptr,
         "the double lacks dynamic shared memory, and extras");
  const auto& module = *static_cast<const Module*>(function);
  const Emulator& kernel = module.kernel.value();
  expect(module.gpu == &gpu, "a function is another context's");
  expect(block_x <= kernel.bound(), "a block is past its kernel's launch bounds");
  expect(kernel.parameters().size() * 8 <= 4096, "a kernel has too many parameters");
  Work work;
  std::vector<uint64_t> arguments;
  for (const char letter : kernel.parameters()) {
    uint64_t& value = arguments.emplace_back();
    std::memcpy(&value, *parameters++, letter == 'p' ? 8 : letter - '0');
    if (letter == 'p' && value != 0) value = reinterpret_cast<uintptr_t>(work.use(value, 0));
  }
  work.run = [=, &kernel] { kernel.run(grid_x, block_x, arguments.data()); };
  return enqueue(stream, std::move(work));
}

}  // namespace onward::gpu::cuda::fake
