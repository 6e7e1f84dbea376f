// Attention, plain and over a cache, and the rotation that prepares its operands.

#include "ops/attention/attention.h"

#include "ops/attention/causal_attention.h"
#include "ops/attention/rotary.h"
#include "providers/gpu/kernels/attention/rotation.h"
#include "providers/gpu/kernels/attention/scaled_attention.h"
#include "providers/gpu/kernels/libraries.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

Launch scaled_attention(Setup& s, const Gpu& gpu) {
  const ScaledAttention attention(s, gpu, s.out_shape());
  const auto own = [&] {
    return attend(s, attention.start(gpu.task("attention"), output(s)), attention.sizes());
  };
  if (!gpu.abilities.has_network_libraries || attention.sizes().queries <= kDecodeAttention)
    return own();
  Offer offer = attention.offer(false);
  if (auto* refusal = std::get_if<Refusal>(&offer))
    return fall_back(gpu, std::move(*refusal), own());
  std::vector<Array> operands;
  return attention.run_forward(std::get<Routine>(std::move(offer)), output(s), operands);
}

/// Each entry of the batch has its own number of keys, which only the device knows.
Launch causal_attention(Setup& s, const Gpu& gpu) {
  const Shape q = s.shape();
  const int64_t capacity = s.shape(1)[2];
  const int64_t keys =
      s.has(ops::kCausalBias) ? std::min(capacity, s.shape(ops::kCausalBias)[3]) : capacity;
  const Ints by_heads = {0, 2, 1, 3};
  Task task =
      with_operands(gpu.task("causal_attention"), s, {by_heads, iota(0, 4), iota(0, 4), by_heads},
                    output(s), s.out_shape(), q[2] / s.shape(1)[1]);
  const std::string bias = by_score(task, s, ops::kCausalBias, "bias", "0");
  const bool is_capped = s.node.real("softcap") > 0;
  task.reads("starts", input(s, ops::kCausalStarts))
      .reads_if_given("sinks", s, ops::kCausalSinks)
      .index("window", ops::causal_window(s.node, q, s.shape(1)))
      .index("last_start", keys < capacity ? keys - q[1] : capacity)
      .real("cap", s.node.real("softcap"))
      .may_fail(s.node, text("{} new keys after {{}} old ones do not fit a cache, or a bias, of {}",
                             q[1], keys))
      .define("PREPARE_ENTRY", R"(
        const int fits = starts(entry) >= 0 && starts(entry) <= last_start;
        if (!fits) FAIL(starts(entry));
        const idx past = fits ? (idx)starts(entry) : -queries;
      )")
      // A query that sees no key must touch no block of them.
      .define(
          "FIRST_KEY(query)",
          "(past + (query) + 1 - window < keys ? MAX(past + (query) + 1 - window, 0) : keys + 63)")
      .define("END_KEY(query)", "MIN(MAX(past + (query) + 1, 0), keys)")
      .define(
          "SCORE(sum, query, at)",
          text("({} + {})", is_capped ? "cap * tanh((sum) * scale / cap)" : "(sum) * scale", bias))
      .define("WEIGHT(power, query, at)", "(power)")
      .define("SINK", s.has(ops::kCausalSinks) ? "sinks(head)" : "MINUS_INFINITY")
      .define("ZEROES_NAN", s.node.flag("zero_nan_rows") ? 1 : 0);
  return attend(s, task, {q[0], q[2], q[1], keys, q[3], q[3]});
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
