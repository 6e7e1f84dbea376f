// Dropout in training, and the key of its mask.

#include "providers/gpu/kernels/random/dropout.h"

#include "ops/random/dropout.h"
#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/table.h"
#include "runtime/run.h"

namespace onward::gpu {
namespace {

/// The host draws it, so a seed gives the same masks on every device.
Launch random_key(Setup& s, const Gpu& gpu) {
  s.involve_host();
  return [&device = gpu.device](const Call& call) {
    const auto key = call.run().random_key();
    call.run().stream(device).upload(call.output(), key.data(), sizeof key);
  };
}

Launch keyed_dropout(Setup& s, const Gpu& gpu) {
  s.allow_in_place(0);
  Task task = gpu.task("dropout").reads("x", input(s)).writes("y", output(s));
  const int64_t width = with_packs(task, s.dtype(), s.size());
  return with_dropout(task, input(s, 1), s.node.real("ratio")).for_each(s.size() / width, R"(
    float numbers[WIDTH];
    LOAD_WIDE(x, i * WIDTH, numbers)
    EACH_NUMBER numbers[p] = DROPPED(numbers[p], (u32)i * WIDTH + p);
    STORE_WIDE(y, i * WIDTH, numbers)
  )");
}

}  // namespace

void add_dropout(KernelTable& table) {
  using enum KernelTable::Work;
  table.add(ops::kKeyedDropout, kComputes, keyed_dropout, up_to_float32);
  table.add(ops::kRandomKey, kComputes, random_key);
}

}  // namespace onward::gpu
