// Writing to a paged cache, and attention over it.

#include "ops/attention/paged_attention.h"

#include "providers/gpu/kernels/attention/attention_passes.h"
#include "providers/gpu/kernels/attention/paged_decoding.h"
#include "providers/gpu/kernels/attention/rotation.h"
#include "providers/gpu/kernels/indexing/in_place.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// A thread takes a number of a token's keys and values, or of its queries if they are rotated too.
Launch write_blocks(Setup& s, const Gpu& gpu) {
  s.write_only_spare_parts();
  const bool rotates = s.node.is(kRotateAndWrite);
  const int64_t tokens = s.size(4);
  const int64_t key_heads = s.shape()[1];
  const int64_t depth = s.shape()[2];
  const int64_t heads = key_heads + (rotates ? s.node.integer("heads") : 0);
  Task task = gpu.task(rotates ? "rotate_and_write" : "write_blocks");
  const auto add_rows = [&](const char* name, size_t i, size_t offset) {
    task.reads(name, input(s, i))
        .index(text("{}_pitch", name), tokens > 0 ? s.size(i) / tokens : 0)
        .index(text("{}_start", name), rotates ? s.node.ints("offsets")[offset] : 0);
  };
  add_rows("k", 2, 0);
  add_rows("v", 3, 1);
  if (rotates) {
    add_rows("q", kRotatedQueries, 2);
    task = with_rotation(task, s, kCosines)
               .writes("rotated", output(s, 2))
               .index("angle_pitch", s.shape(kCosines)[0] > 1 ? s.shape(kCosines)[3] : 0);
  }
  task.reads("slots", input(s, 4))
      .writes("key_pool", output(s, 0))
      .writes("value_pool", output(s, 1))
      .define("SLOTS", ops::kBlockSlots)
      .define("ROTATES", rotates ? 1 : 0)
      .index("heads", heads)
      .index("key_heads", key_heads)
      .index("depth", depth)
      .real("most", ops::largest_cached(s.dtype()));
  return in_order({start_from_data(s, gpu, 0), start_from_data(s, gpu, 1),
                   task.for_each(tokens * heads * depth, R"(
    const idx d = i % depth;
    const idx head = i / depth % heads;
    const idx token = i / depth / heads;
    #define PLACE(x, head) (token * x##_pitch + x##_start + (head) * depth + d)
    #if ROTATES
    if (head >= key_heads) {
      set_rotated(i - (token + 1) * key_heads * depth, ROTATED(q, PLACE(q, head - key_heads), d, token * angle_pitch));
      return;
    }
    const float key = ROTATED(k, PLACE(k, head), d, token * angle_pitch);
    #else
    const float key = k(PLACE(k, head));
    #endif
    const float value = v(PLACE(v, head));
    const idx slot = (idx)slots(token);
    if (slot < 0) return;
    const idx start = (slot / SLOTS * key_heads + head) * depth * SLOTS;
    #define SATURATED(x) ((x) > most ? most : (x) < -most ? -most : (x))
    set_key_pool(start + d * SLOTS + slot % SLOTS, SATURATED(key));
    set_value_pool(start + slot % SLOTS * depth + d, SATURATED(value));
  )")});
}

/// Each span is an entry of the batch. Only the device knows how many queries it has, so each gets
/// as many as one span could have, and the spare ones see no key.
Task start_paged(Task task, const Setup& s) {
  const Shape tables = s.shape(ops::kPagedTables);
  const int64_t keys = tables[1] * ops::kBlockSlots;
  const int64_t window = s.node.integer("window");
  const bool is_wide = s.shape()[2] % 8 == 0;
  const bool has_own_type = s.dtype(ops::kPagedKeys) == s.dtype();
  return task.reads("q", input(s))
      .reads("k", input(s, ops::kPagedKeys))
      .reads("v", input(s, ops::kPagedValues))
      .reads("spans", input(s, ops::kPagedSpans))
      .reads("tables", input(s, ops::kPagedTables))
      .reads_if_given("sinks", s, ops::kPagedSinks)
      .writes("y", output(s))
      .index("table_width", tables[1])
      .index("key_heads", s.shape(ops::kPagedKeys)[1])
      .index("window", window > 0 ? std::min(window, keys) : keys)
      .real("scale", s.node.real("scale"))
      .real("cap", s.node.real("softcap"))
      .define("SLOTS", ops::kBlockSlots)
      .define("PREPARE_ENTRY", R"(
        const idx first_token = (idx)spans(3 * entry);
        const idx tokens = (idx)spans(3 * entry + 1);
        const idx past = (idx)spans(3 * entry + 2);
        const idx key_head = head / (heads / key_heads);
      )")
      .define("FIRST_KEY(query)",
              "((query) < tokens ? MAX(past + (query) + 1 - window, 0) : keys + 63)")
      .define("END_KEY(query)", "(past + MIN((query) + 1, tokens))")
      .define("OWN_QUERIES", "tokens")
      .define("BLOCK(at)",
              "(((idx)tables(entry * table_width + MIN((u32)(at) / SLOTS, table_width - 1)) * "
              "key_heads + key_head) * "
              "depth * "
              "SLOTS)")
      .define("Q_AT(query, d)", "(((first_token + (query)) * heads + head) * depth + (d))")
      .define("K_AT(at, d)", "(BLOCK(at) + (d) * SLOTS + (u32)(at) % SLOTS)")
      .define("V_AT(at, d)", "(BLOCK(at) + (u32)(at) % SLOTS * depth + (d))")
      .define("Y_AT", "Q_AT")
      .define("Q_IS_WIDE", is_wide ? 1 : 0)
      .define("K_IS_WIDE", has_own_type ? 1 : 0)
      .define("V_IS_WIDE", is_wide && has_own_type ? 1 : 0)
      .define("Y_IS_WIDE", "Q_IS_WIDE")
      .define("SCORE(sum, query, at, bias)", s.node.real("softcap") > 0
                                                 ? "(cap * tanh((sum) * scale / cap) + (bias))"
                                                 : "fma(sum, scale, bias)")
      .define("WEIGHT(power, query, at)", "(power)")
      .define("SINK", s.has(ops::kPagedSinks) ? "sinks(head)" : "MINUS_INFINITY")
      .define("ZEROES_NAN", 0);
}

Launch paged_attention(Setup& s, const Gpu& gpu) {
  const Shape q = s.shape();
  const Shape tables = s.shape(ops::kPagedTables);
  const AttentionSizes sizes = {
      tables[0], q[1], q[0] - tables[0] + 1, tables[1] * ops::kBlockSlots, q[2], q[2], false, true};
  if (suits_paged_decoding(s, gpu))
    return decode_paged(s, with_softmax(start_paged(gpu.task("paged_decoding"), s), sizes));
  return attend(s, gpu, start_paged(gpu.task("paged_attention"), s), sizes);
}

}  // namespace

void add_paged_attention(KernelTable& table) {
  using enum KernelTable::Work;
  table.add(ops::kWriteBlocks, kComputes, write_blocks, up_to_float32);
  table.add(kRotateAndWrite, kComputes, write_blocks);
  table.add(ops::kPagedAttention, kComputes, paged_attention, up_to_float32);
}

}  // namespace onward::gpu
