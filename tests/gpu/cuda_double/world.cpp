#include "world.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "base/numbers/convert.h"

namespace onward::gpu::cuda::fake {

void misuse(const std::string& message) {
  std::fprintf(stderr, "CUDA was misused: %s\n", message.c_str());
  std::abort();
}

std::string setting(const char* variable, const char* otherwise) {
  const char* given = std::getenv(variable);
  if (given == nullptr && otherwise == nullptr) misuse(text("{} is not set", variable));
  return given != nullptr ? given : otherwise;
}

World::World() {
  std::istringstream list(setting("DOUBLE_DEVICES", "80 90"));
  for (int capability = 0; list >> capability;)
    gpus.push_back({static_cast<int>(gpus.size()), capability});
}

World& world() {
  static World& only = *new World;
  return only;
}

std::vector<Gpu*>& context_stack() {
  thread_local std::vector<Gpu*> stack;
  return stack;
}

Gpu& World::current() {
  expect(!context_stack().empty(), "no context is current");
  return *context_stack().back();
}

FakeStream& World::stream(Handle handle) {
  auto* own = static_cast<FakeStream*>(handle);
  expect(streams.contains(own), "there is no such stream");
  expect(own->gpu == &current(), "the stream is another context's");
  return *own;
}

Allocation* World::allocation_at(Pointer pointer) {
  auto it = allocations.upper_bound(pointer);
  if (it == allocations.begin()) return nullptr;
  --it;
  return pointer - it->first < it->second.bytes ? &it->second : nullptr;
}

bool World::is_pinned(const void* start, size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(start);
  auto it = pinned.upper_bound(first);
  if (it == pinned.begin()) return false;
  --it;
  return static_cast<size_t>(first - it->first) + bytes <= it->second;
}

std::byte* Work::use(Pointer pointer, size_t bytes) {
  Allocation* found = world().allocation_at(pointer);
  expect(found != nullptr, "a pointer is in no allocation");
  expect(found->gpu == &world().current(), "a pointer is another context's");
  const size_t offset = static_cast<uint32_t>(pointer) -
                        static_cast<uint32_t>(reinterpret_cast<uintptr_t>(found->start));
  expect(bytes <= found->bytes - offset, "a range goes past its allocation");
  ++found->pending;
  touched.push_back(found);
  return found->start + offset;
}

void FakeStream::drain(bool waits) {
  while (!queue.empty() && (waits || !queue.front().can_start || queue.front().can_start()))
    do_next();
}

void FakeStream::do_next() {
  const Work work = std::move(queue.front());
  queue.pop_front();
  if (gpu->sticky == Result::kSuccess) work.run();
  for (Allocation* each : work.touched) {
    --each->pending;
    const auto is_intact = [](std::byte byte) { return byte == std::byte{0xFF}; };
    expect(std::all_of(each->memory.data(), each->start, is_intact) &&
               std::all_of(each->start + each->bytes, each->memory.data() + each->memory.size(),
                           is_intact),
           "something wrote outside an allocation");
  }
}

int begin_call(const char* function) {
  ++world().counts[function];
  const auto it = world().injected.find(function);
  if (it == world().injected.end()) return 0;
  auto& [before, failures, error] = it->second;
  return before-- <= 0 && failures-- > 0 ? error : 0;
}

double load(DType dtype, const std::byte* data, int64_t index) {
  double value = 0;
  convert(dtype, data + index * size_of(dtype), DType::kFloat64, &value, 1);
  return value;
}

void store(DType dtype, std::byte* data, int64_t index, double value) {
  convert(DType::kFloat64, &value, dtype, data + index * size_of(dtype), 1);
}

void expect_one_and_zero(DType dtype, const void* alpha, const void* beta) {
  expect(load(dtype, static_cast<const std::byte*>(alpha), 0) == 1 &&
             load(dtype, static_cast<const std::byte*>(beta), 0) == 0,
         "the factors are not 1 and 0");
}

std::vector<double> load_all(DType dtype, const std::byte* data, size_t bytes, int bits) {
  std::vector<double> all(bytes / size_of(dtype));
  convert(dtype, data, DType::kFloat64, all.data(), std::ssize(all));
  for (double& x : all)
    x = std::bit_cast<double>(std::bit_cast<uint64_t>(x) >> (52 - bits) << (52 - bits));
  return all;
}

void use_workspace(Work& work, const void* workspace, size_t given, size_t needed) {
  if (needed == 0) return;
  expect(given >= needed, "the workspace is too small");
  expect(reinterpret_cast<uintptr_t>(workspace) % 256 == 0, "the workspace is not aligned");
  work.run = [run = std::move(work.run), start = work.use(workspace, given), given] {
    std::fill_n(start, given, std::byte{0xFF});
    run();
  };
}

// The tests call what follows.

EXPORT void double_inject(const char* function, int before, int failures, int error) {
  const std::lock_guard lock(world().mutex);
  world().injected[function] = {before, failures, error};
}

/// Counts the calls of a function; the "objects", the "bytes" or this thread's "contexts" that are
/// live; or the "bytes to the host" and the "pageable bytes" that have been copied.
EXPORT int64_t double_count(const char* what) {
  const std::lock_guard lock(world().mutex);
  return std::string_view(what) == "contexts" ? std::ssize(context_stack()) : world().counts[what];
}

}  // namespace onward::gpu::cuda::fake
