#include "ops/attention/paged_attention.h"

#include "ops/families.h"

namespace onward::ops {
namespace {

/// Checks the pool of keys, which is input `i`, and the pool of values, which follows it.
void require_pools(const Inference& c, size_t i, const Dim& depth) {
  c.require_rank(i, 4, "the pool of keys");
  const Dims& keys = c.shape(i);
  c.require_shape(i, {keys[0], keys[1], depth, kBlockSlots}, "the pool of keys");
  c.require_shape(i + 1, {keys[0], keys[1], kBlockSlots, depth}, "the pool of values");
}

void write_blocks_shapes(Inference& c) {
  c.require_rank(2, 3, "the keys");
  const Dims& rows = c.shape(2);
  require_pools(c, 0, rows[2]);
  c.require_shape(2, {rows[0], c.shape(0)[1], rows[2]}, "the keys");
  c.require_shape(3, rows, "the values");
  c.require_shape(4, {rows[0]}, "the slots");
  c.set_shape(c.shape(0));
  c.set_shape(c.shape(1), 1);
}

void write_rows_shapes(Inference& c) {
  c.require_rank(0, 4, "the pool");
  c.require_rank(2, 1, "the slots");
  c.require_shape(1, {c.shape(2)[0], c.shape(0)[2], c.shape(0)[3]}, "the rows");
  c.set_shape(c.shape(0));
}

void paged_attention_shapes(Inference& c) {
  c.require_rank(0, 3, "Q");
  const Dims& q = c.shape(0);
  require_pools(c, kPagedKeys, q[2]);
  if (const Dim& key_heads = c.shape(kPagedKeys)[1];
      q[1].is_constant() && key_heads.is_constant()) {
    require(key_heads.value() > 0 && q[1].value() % key_heads.value() == 0,
            "expected the {} heads to be a multiple of the cache's {}", q[1], key_heads);
  }
  c.require_rank(kPagedTables, 2, "the block tables");
  c.require_shape(kPagedSpans, {c.shape(kPagedTables)[0], 3}, "the spans");
  if (c.has(kPagedSinks)) c.require_shape(kPagedSinks, {q[1]}, "the sinks");
  c.set_shape(q);
}

}  // namespace

void define_paged_attention(OpRegistry& ops) {
  ops.add({.name = kWriteBlocks,
           .signature = "C:float, C, T:float, T, int64 -> C, C",
           .shapes = write_blocks_shapes});
  ops.add(
      {.name = kWriteRows, .signature = "C:float, C, @int64 -> C", .shapes = write_rows_shapes});
  ops.add({.name = kPagedAttention,
           .signature = "T:float, C:float, C, int64, int64, T? -> T",
           .attributes = {{"scale", 1.0F}, {"softcap", 0.0F}, {"window", -1}},
           .shapes = paged_attention_shapes});
}

}  // namespace onward::ops
