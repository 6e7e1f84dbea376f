// NCCL. Ranks pass each other their data in files.

#include <cstring>
#include <fstream>
#include <thread>

#include "base/memory/file.h"
#include "world.h"

namespace onward::gpu::cuda::fake {
namespace {

constexpr auto kInvalidUsage = static_cast<NcclResult>(5);

struct Communicator {
  std::string key;
  int rank;
  int size;
  Gpu* gpu;
  int64_t exchanges = 0;
  bool is_aborted = false;

  std::string path(int of) const {
    return text("{}/{}-{}-{}", setting("DOUBLE_FOLDER"), key, exchanges, of);
  }

  /// Gives this rank's part of the next exchange, and says whether all have given theirs.
  bool offer(std::string_view own) const {
    if (!std::filesystem::exists(path(rank))) {
      AtomicFile file(path(rank));
      file.write(own);
      file.commit();
    }
    for (int of = 0; of < size; ++of) {
      if (!std::filesystem::exists(path(of))) return false;
    }
    return true;
  }

  /// Returns what each rank gave.
  std::vector<std::string> exchange(std::string_view own) {
    for (int tries = 0; !offer(own); ++tries) {
      expect(tries < 60'000, "the ranks do not start the same operations in the same order");
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    std::vector<std::string> all;
    for (int of = 0; of < size; ++of) {
      std::ifstream stream(path(of), std::ios::binary);
      all.emplace_back(std::istreambuf_iterator<char>(stream), std::istreambuf_iterator<char>());
    }
    ++exchanges;
    return all;
  }
};

Communicator& living(Handle handle) {
  expect(handle != nullptr && !as<Communicator>(handle).is_aborted,
         "a communicator is used after it was aborted");
  return as<Communicator>(handle);
}

enum class Operation : uint8_t { kAllReduce, kReduceScatter, kAllGather };

NcclResult enqueue(Operation operation, const void* source, void* target, int64_t count,
                   NcclType type, Handle handle, Handle stream) {
  using enum Operation;
  Communicator& group = living(handle);
  expect(group.gpu == &world().current(), "a communicator is used on another device");
  const DType dtype = type == NcclType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const size_t bytes = count * size_of(dtype);
  const size_t read = bytes * (operation == kReduceScatter ? group.size : 1);
  const size_t written = bytes * (operation == kAllGather ? group.size : 1);
  Work work;
  const std::byte* in = work.use(source, read);
  std::byte* out = work.use(target, written);
  const size_t own = bytes * group.rank;
  expect(
      in + read <= out || out + written <= in ||
          in + (operation == kReduceScatter ? own : 0) == out + (operation == kAllGather ? own : 0),
      "the buffers overlap, but not as an operation in place wants");
  const std::string_view given(reinterpret_cast<const char*>(in), read);
  work.communicator = handle;
  work.can_start = [=, &group] { return group.offer(given); };
  work.run = [=, &group] {
    const auto all = group.exchange(given);
    for (int rank = 0; rank < group.size; ++rank) {
      expect(all[rank].size() == read, "the ranks disagree on the count");
      if (operation == kAllGather) std::memcpy(out + rank * bytes, all[rank].data(), bytes);
    }
    const int64_t first = operation == kReduceScatter ? count * group.rank : 0;
    for (int64_t i = 0; i < count && operation != kAllGather; ++i) {
      double sum = 0;
      for (const std::string& each : all)
        sum += load(dtype, reinterpret_cast<const std::byte*>(each.data()), first + i);
      store(dtype, out, i, sum);
    }
  };
  world().stream(stream).queue.push_back(std::move(work));
  return NcclResult::kSuccess;
}

}  // namespace

EXPORT const char* ncclGetErrorString(NcclResult result) {
  return result == kInvalidUsage ? "invalid usage" : "an injected error";
}

EXPORT NcclResult ncclGetUniqueId(NcclKey* key) {
  CALL(NcclResult);
  *key = {};
  text("nccl-{}-{}", os::process_id(), world().counts[__func__]).copy(key->bytes, 100);
  return NcclResult::kSuccess;
}

EXPORT NcclResult ncclCommInitRank(Handle* result, int size, NcclKey key, int rank) {
  CALL(NcclResult);
  Communicator group = {key.bytes, rank, size, &world().current()};
  const auto gpus = group.exchange(std::to_string(group.gpu->ordinal));
  if (std::set(gpus.begin(), gpus.end()).size() != gpus.size()) return kInvalidUsage;
  *result = new Communicator(std::move(group));
  return NcclResult::kSuccess;
}

EXPORT NcclResult ncclCommAbort(Handle group) {
  CALL(NcclResult);
  living(group).is_aborted = true;
  for (FakeStream* stream : world().streams) {
    std::erase_if(stream->queue, [&](const Work& work) {
      if (work.communicator != group) return false;
      for (Allocation* each : work.touched) --each->pending;
      return true;
    });
  }
  return NcclResult::kSuccess;
}

EXPORT NcclResult ncclCommGetAsyncError(Handle group, NcclResult* state) {
  const std::lock_guard lock(world().mutex);
  living(group);
  *state = static_cast<NcclResult>(begin_call(__func__));
  return NcclResult::kSuccess;
}

EXPORT NcclResult ncclAllReduce(const void* source, void* target, size_t count, NcclType type,
                                int32_t reduction, Handle group, Handle stream) {
  CALL(NcclResult);
  expect(reduction == kNcclSum, "the double only sums");
  return enqueue(Operation::kAllReduce, source, target, static_cast<int64_t>(count), type, group,
                 stream);
}

EXPORT NcclResult ncclReduceScatter(const void* source, void* target, size_t count, NcclType type,
                                    int32_t reduction, Handle group, Handle stream) {
  CALL(NcclResult);
  expect(reduction == kNcclSum, "the double only sums");
  return enqueue(Operation::kReduceScatter, source, target, static_cast<int64_t>(count), type,
                 group, stream);
}

EXPORT NcclResult ncclAllGather(const void* source, void* target, size_t count, NcclType type,
                                Handle group, Handle stream) {
  CALL(NcclResult);
  return enqueue(Operation::kAllGather, source, target, static_cast<int64_t>(count), type, group,
                 stream);
}

}  // namespace onward::gpu::cuda::fake
