// Attention, plain and over a cache, and the rotation that prepares its operands.

#include "ops/attention/attention.h"

#include "ops/attention/causal_attention.h"
#include "ops/attention/rotary.h"
#include "providers/common/folded_transposes.h"
#include "providers/gpu/kernels/attention/attention_passes.h"
#include "providers/gpu/kernels/random/dropout.h"
#include "providers/gpu/lowering/lowering.h"

namespace onward::gpu {
namespace {

/// Defines AT(x, head, row, column), for an array x that has four strides.
constexpr std::string_view kAt = R"(
#define OFFSET_IN(x, head, row, column) \
  (entry * x##_strides[0] + (head) * x##_strides[1] + (row) * x##_strides[2] + (column) * x##_strides[3])
#define AT(x, head, row, column) x(OFFSET_IN(x, head, row, column))
#define Q(query, d) AT(q, head, query, d)
#define K(at, d) AT(k, head / shared_heads, at, d)
#define V(at, d) AT(v, head / shared_heads, at, d)
#define STORE(query, d, value) set_y(OFFSET_IN(y, head, query, d), value)
)";

/// Each operand's axes are taken in this order. `shared_heads` of the queries' have the same keys.
Task start(const Gpu& gpu, const Setup& s, const char* name, const std::array<Ints, 4>& orders,
           int64_t shared_heads) {
  Task task = gpu.task(name);
  const std::array names = {"q", "k", "v"};
  for (size_t i = 0; i < names.size(); ++i) {
    task.reads(names[i], input(s, i))
        .indices(text("{}_strides", names[i]),
                 permute(broadcast_strides(s.shape(i), 4), orders[i]));
  }
  return task.writes("y", output(s))
      .indices("y_strides", permute(strides_of(s.out_shape()), orders[3]))
      .index("shared_heads", shared_heads)
      .real("scale", s.node.real("scale"))
      .include(kAt);
}

/// Returns the element for a query and a key, or `otherwise` if the node lacks that input.
std::string by_score(Task& task, const Setup& s, size_t i, const char* name,
                     const char* otherwise) {
  if (!s.has(i)) return otherwise;
  task.reads(name, input(s, i)).indices(text("{}_strides", name), broadcast_strides(s.shape(i), 4));
  return text("AT({}, head, query, at)", name);
}

Launch scaled_attention(Setup& s, const Gpu& gpu) {
  std::array<Ints, 4> orders;
  for (size_t i = 0; i < 4; ++i) orders[i] = folded_permutation(s.node, i, 4);
  orders[3] = inverse_permutation(orders[3]);
  const Shape y = permute(s.out_shape(), orders[3]);
  Task task = start(gpu, s, "attention", orders, 1);
  const std::string bias = by_score(task, s, 3, "bias", "0");
  const std::string is_kept = by_score(task, s, 4, "kept", "1");
  const bool drops = s.has(ops::kAttentionKeyInput);
  if (drops) with_dropout(task, input(s, ops::kAttentionKeyInput), s.node.real("dropout"));
  task.define("PREPARE", "")
      .define("FIRST_KEY(query)", "0")
      .define("END_KEY(query)", "keys")
      .define("SCORE(sum, query, at)", text("(({} ? (sum) * scale : 0) + {})", is_kept, bias))
      .define(
          "WEIGHT(power, query, at)",
          drops ? "DROPPED(power, (((u32)entry * heads + head) * queries + (query)) * keys + (at))"
                : "(power)")
      .define("SINK", "MINUS_INFINITY")
      .define("ZEROES_NAN", s.node.flag("zero_nan_rows") ? 1 : 0);
  return attend(s, task,
                {y[0], y[1], y[2], s.shape(2)[orders[2][2]], s.shape()[orders[0][3]], y[3]});
}

/// Each entry of the batch has its own number of keys, which only the device knows.
Launch causal_attention(Setup& s, const Gpu& gpu) {
  const Shape q = s.shape();
  const int64_t capacity = s.shape(1)[2];
  const int64_t keys =
      s.has(ops::kCausalBias) ? std::min(capacity, s.shape(ops::kCausalBias)[3]) : capacity;
  const Ints by_heads = {0, 2, 1, 3};
  Task task = start(gpu, s, "causal_attention", {by_heads, iota(0, 4), iota(0, 4), by_heads},
                    q[2] / s.shape(1)[1]);
  const std::string bias = by_score(task, s, ops::kCausalBias, "bias", "0");
  const bool is_capped = s.node.real("softcap") > 0;
  task.reads("starts", input(s, ops::kCausalStarts))
      .reads_if_given("sinks", s, ops::kCausalSinks)
      .index("window", ops::causal_window(s.node, q, s.shape(1)))
      .index("last_start", keys < capacity ? keys - q[1] : capacity)
      .real("cap", s.node.real("softcap"))
      .may_fail(s.node, text("{} new keys after {{}} old ones do not fit a cache, or a bias, of {}",
                             q[1], keys))
      .define("PREPARE", R"(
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
  return gpu.task("rotate")
      .reads("x", input(s))
      .reads("cosines", input(s, 1))
      .reads("sines", input(s, 2))
      .writes("y", output(s))
      .define("IS_INTERLEAVED", s.node.flag("interleaved") ? 1 : 0)
      .indices("sizes", {shape.begin(), shape.end() - 1})
      .indices("strides", {strides.begin(), strides.end() - 1})
      .index("depth", shape[3])
      .index("pairs", s.shape(1)[3])
      .for_each(s.size(), R"(
        const idx d = i % depth;
        x_t value = x(i);
        if (d < 2 * pairs) {
          const idx angle = OFFSET(i / depth, sizes, strides) + (IS_INTERLEAVED ? d / 2 : d % pairs);
          const idx gap = IS_INTERLEAVED ? 1 : pairs;
          const int is_first = IS_INTERLEAVED ? d % 2 == 0 : d < pairs;
          value = cosines(angle) * value + sines(angle) * (is_first ? -x(i + gap) : x(i - gap));
        }
        set_y(i, value);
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
