// Writing to a paged cache, and attention over it.

#include "ops/attention/paged_attention.h"

#include "providers/gpu/kernels/attention/attention_passes.h"
#include "providers/gpu/kernels/indexing/in_place.h"

namespace onward::gpu {
namespace {

Launch write_blocks(Setup& s, const Gpu& gpu) {
  return in_order({start_from_data(s, gpu, 0), start_from_data(s, gpu, 1),
                   gpu.task("write_blocks")
                       .reads("k", input(s, 2))
                       .reads("v", input(s, 3))
                       .reads("slots", input(s, 4))
                       .writes("key_pool", output(s, 0))
                       .writes("value_pool", output(s, 1))
                       .define("SLOTS", ops::kBlockSlots)
                       .index("heads", s.shape(2)[1])
                       .index("depth", s.shape(2)[2])
                       .real("most", ops::largest_cached(s.dtype()))
                       .for_each(s.size(2), R"(
                         const idx slot = (idx)slots(i / depth / heads);
                         const idx start = (slot / SLOTS * heads + i / depth % heads) * depth * SLOTS;
                         #define SATURATED(x) ((x) > most ? most : (x) < -most ? -most : (x))
                         set_key_pool(start + i % depth * SLOTS + slot % SLOTS, SATURATED(k(i)));
                         set_value_pool(start + slot % SLOTS * depth + i % depth, SATURATED(v(i)));
                       )")});
}

/// Each span is an entry of the batch. Only the device knows how many queries it has, so each gets
/// as many as one span could have, and the spare ones see no key.
Launch paged_attention(Setup& s, const Gpu& gpu) {
  const Shape q = s.shape();
  const Shape tables = s.shape(ops::kPagedTables);
  const int64_t keys = tables[1] * ops::kBlockSlots;
  const int64_t window = s.node.integer("window");
  Task task = gpu.task("paged_attention");
  task.reads("q", input(s))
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
      .define("PREPARE", R"(
        const idx first_token = (idx)spans(3 * entry);
        const idx tokens = (idx)spans(3 * entry + 1);
        const idx past = (idx)spans(3 * entry + 2);
        const idx key_head = head / (heads / key_heads);
      )")
      .define("FIRST_KEY(query)",
              "((query) < tokens ? MAX(past + (query) + 1 - window, 0) : keys + 63)")
      .define("END_KEY(query)", "(past + MIN((query) + 1, tokens))")
      .define("TOKEN(query, d)", "(((first_token + (query)) * heads + head) * depth + (d))")
      .define("BLOCK(at)",
              "(((idx)tables(entry * table_width + (at) / SLOTS) * key_heads + key_head) * depth * "
              "SLOTS)")
      .define("Q(query, d)", "((query) < tokens ? q(TOKEN(query, d)) : 0)")
      .define("K(at, d)", "k(BLOCK(at) + (d) * SLOTS + (at) % SLOTS)")
      .define("V(at, d)", "v(BLOCK(at) + (at) % SLOTS * depth + (d))")
      .define("STORE(query, d, value)", "{ if ((query) < tokens) set_y(TOKEN(query, d), value); }")
      .define("SCORE(sum, query, at)",
              s.node.real("softcap") > 0 ? "(cap * tanh((sum) * scale / cap))" : "((sum) * scale)")
      .define("WEIGHT(power, query, at)", "(power)")
      .define("SINK", s.has(ops::kPagedSinks) ? "sinks(head)" : "MINUS_INFINITY")
      .define("ZEROES_NAN", 0);
  return attend(s, task, {tables[0], q[1], q[0] - tables[0] + 1, keys, q[2], q[2]});
}

}  // namespace

void add_paged_attention(KernelTable& table) {
  using enum KernelTable::Work;
  table.add(ops::kWriteBlocks, kComputes, write_blocks, up_to_float32);
  table.add(ops::kPagedAttention, kComputes, paged_attention, up_to_float32);
}

}  // namespace onward::gpu
