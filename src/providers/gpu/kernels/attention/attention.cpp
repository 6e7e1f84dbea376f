// Attention, plain and over a cache, and the rotation that prepares its operands.

#include "ops/attention/attention.h"

#include "ops/attention/causal_attention.h"
#include "ops/attention/rotary.h"
#include "providers/gpu/kernels/attention/rotation.h"
#include "providers/gpu/kernels/attention/scaled_attention.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

Launch scaled_attention(Setup& s, const Gpu& gpu) {
  const ScaledAttention attention(s, s.out_shape());
  return attend(s, gpu, attention.start(gpu.task("attention"), output(s)), attention.sizes());
}

/// Each entry of the batch has its own number of keys, which only the device knows.
Task start_causal(Task task, const Setup& s, int64_t keys) {
  const Shape q = s.shape();
  const int64_t capacity = s.shape(1)[2];
  const Ints by_heads = {0, 2, 1, 3};
  task = with_operands(std::move(task), s, {by_heads, iota(0, 4), iota(0, 4), by_heads}, output(s),
                       s.out_shape(), ops::kCausalBias);
  const bool is_capped = s.node.real("softcap") > 0;
  return task.reads("starts", input(s, ops::kCausalStarts))
      .reads_if_given("sinks", s, ops::kCausalSinks)
      .index("shared_heads", q[2] / s.shape(1)[1])
      .index("window", ops::causal_window(s.node, q, s.shape(1)))
      .index("last_start", keys < capacity ? keys - q[1] : capacity)
      .real("cap", s.node.real("softcap"))
      .may_fail(s.node, text("{} new keys after {{}} old ones do not fit a cache, or a bias, of {}",
                             q[1], keys))
      .define("PREPARE_ENTRY", R"(
        const idx key_head = head / shared_heads;
        const int fits = starts(entry) >= 0 && starts(entry) <= last_start;
        if (!fits) FAIL(starts(entry));
        const idx past = fits ? (idx)starts(entry) : -queries;
      )")
      // A query that sees no key must touch no block of them.
      .define(
          "FIRST_KEY(query)",
          "(past + (query) + 1 - window < keys ? MAX(past + (query) + 1 - window, 0) : keys + 63)")
      .define("END_KEY(query)", "MIN(MAX(past + (query) + 1, 0), keys)")
      .define("SCORE(sum, query, at, bias)",
              is_capped ? "(cap * tanh((sum) * scale / cap) + (bias))" : "fma(sum, scale, bias)")
      .define("WEIGHT(power, query, at)", "(power)")
      .define("SINK", s.has(ops::kCausalSinks) ? "sinks(head)" : "MINUS_INFINITY");
}

Launch causal_attention(Setup& s, const Gpu& gpu) {
  const Shape q = s.shape();
  const int64_t capacity = s.shape(1)[2];
  const bool has_bias = s.has(ops::kCausalBias);
  const int64_t keys = has_bias ? std::min(capacity, s.shape(ops::kCausalBias)[3]) : capacity;
  return attend(s, gpu, start_causal(gpu.task("causal_attention"), s, keys),
                {q[0], q[2], q[1], keys, q[3], q[3], has_bias});
}

Launch rotate(Setup& s, const Gpu& gpu) {
  const Shape shape = s.shape();
  const Ints strides = broadcast_strides(s.shape(1), 4);
  return with_rotation(gpu.task("rotate"), s, 1)
      .reads("x", input(s))
      .writes("y", output(s))
      .indices("sizes", {shape.begin(), shape.end() - 1})
      .indices("strides", {strides.begin(), strides.end() - 1})
      .index("depth", shape[3])
      .for_each(s.size(), R"(
        const idx d = i % depth;
        set_y(i, ROTATED(x, i, d, OFFSET(i / depth, sizes, strides)));
      )");
}

}  // namespace

void add_attention(KernelTable& table) {
  using enum KernelTable::Work;
  table.add(ops::kScaledAttention, kComputes, scaled_attention, up_to_float32);
  table.add(kAttention, kComputes, scaled_attention);
  table.add(ops::kCausalAttention, kComputes, causal_attention, up_to_float32);
  table.add(ops::kRotate, kComputes, rotate);
}

}  // namespace onward::gpu
