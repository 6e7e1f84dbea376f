// The gradient of attention in 16 bits, for which a library has a routine.

#include "ops/attention/attention.h"
#include "providers/gpu/kernels/attention/scaled_attention.h"
#include "providers/gpu/kernels/linear/tiles.h"
#include "providers/gpu/kernels/reduction/rows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// Two products give each query's and key's score, and the gradient of its weight. Those become the
/// weight and the gradient of the score, from which three more products give the results.
Launch own_attention_gradient(Setup& s, const Gpu& gpu, const ScaledAttention& attention) {
  const AttentionSizes& sizes = attention.sizes();
  const auto [batch, heads, queries, keys, depth, value_depth] = sizes;
  const int64_t rows = batch * heads * queries;
  // The array that would hold the result holds its gradient here.
  Task task = attention.start(gpu.task("attention_gradient"), input(s, ops::kAttentionDyInput));
  task.writes("weights", scratch(s, DType::kFloat32, rows * keys))
      .writes("slopes", scratch(s, DType::kFloat32, rows * keys))
      .index("heads", heads)
      .index("queries", queries)
      .index("keys", keys)
      .include("#undef STORE\n")
      .define("PAIR(query, at)", "(((entry * heads + head) * queries + (query)) * keys + (at))")
      .define("PREPARE(batch)", "const idx entry = batch / heads, head = batch % heads;");
  const auto product = [&](Task own, const Ints& mnk, const char* a, const char* b,
                           const char* store) {
    own.define("LOAD_A(row, depth, value)", text("value = {};", a))
        .define("LOAD_B(depth, column, value)", text("value = {};", b))
        .define("STORE(row, column, sum)", store);
    return multiply_tiles(
        own, {sizes.batch * sizes.heads, mnk[0], mnk[1], mnk[2], true, false, DType::kFloat32});
  };
  const auto gradient = [&](size_t i, const Ints& mnk, const char* a, const char* b) {
    return product(
        Task(task)
            .writes("dx", output(s, i))
            .indices("dx_strides", permute(strides_of(s.out_shape(i)), attention.orders()[i])),
        mnk, a, b, "set_dx(OFFSET_IN(dx, head, row, column), sum);");
  };
  return in_order(
      {product(task, {queries, keys, depth}, "Q(row, depth)", "K(column, depth)",
               "set_weights(PAIR(row, column), SCORE(sum, row, column));"),
       product(task, {queries, keys, value_depth}, "AT(y, head, row, depth)", "V(column, depth)",
               "set_slopes(PAIR(row, column), sum);"),
       for_rows(task, {rows, keys}, DType::kFloat32, R"(
         const idx query = row % queries;
         const idx head = row / queries % heads;
         const idx entry = row / queries / heads;
         float top = MINUS_INFINITY;
         EACH(j) top = LARGER(top, weights(PAIR(query, j)));
         SHARE(top, LARGER);
         float total = 0;
         EACH(j) total += exp(weights(PAIR(query, j)) - top);
         SHARE(total, PLUS);
         #define SHARE_OF(j) (ZEROES_NAN && !(total > 0) ? 0 : exp(weights(PAIR(query, j)) - top) / total)
         float expected = 0;
         EACH(j) expected += WEIGHT(SHARE_OF(j), query, j) * slopes(PAIR(query, j));
         SHARE(expected, PLUS);
         EACH(j) {
           const float share = SHARE_OF(j);
           const float weight = WEIGHT(share, query, j);
           const float slope = weight * slopes(PAIR(query, j)) - share * expected;
           set_slopes(PAIR(query, j), KEPT(query, j) ? slope * scale : 0);
           set_weights(PAIR(query, j), weight);
         }
       )"),
       gradient(0, {queries, depth, keys}, "slopes(PAIR(row, depth))", "K(depth, column)"),
       gradient(1, {keys, depth, queries}, "slopes(PAIR(depth, row))", "Q(depth, column)"),
       gradient(2, {keys, value_depth, queries}, "weights(PAIR(depth, row))",
                "AT(y, head, depth, column)")});
}

Launch attention_gradient(Setup& s, const Gpu& gpu) {
  const ScaledAttention attention(s, gpu, s.shape(ops::kAttentionDyInput));
  return attention.by_library_or([&] { return own_attention_gradient(s, gpu, attention); });
}

/// Any other is faster as the products that it decomposes into.
bool suits_library(const Node& node) {
  const Dim depth = node.input(0)->dim(3);
  return size_of(node.input(0)->dtype()) == 2 && node.outputs().size() == 3 &&
         node.input(4) == nullptr && node.input(0)->rank() == 4 &&
         !(depth.is_constant() && (depth.value() % 8 != 0 || depth.value() > 128));
}

}  // namespace

void add_attention_gradient(KernelTable& table) {
  if (!table.gpu().abilities.has_network_libraries) return;
  table.add_lowered(ops::kAttentionGradient, KernelTable::Work::kComputes, suits_library);
  table.add(kAttentionGradient, KernelTable::Work::kComputes, attention_gradient);
}

}  // namespace onward::gpu
