#include "generation/model/gathered_attention.h"

#include "generation/model/export_edits.h"
#include "generation/model/step_layout.h"
#include "ops/attention/causal_attention.h"
#include "ops/decomposition.h"

namespace onward::generation {

GatheredAttention::GatheredAttention(Model& model, Value* spans, Value* tables)
    : spans_(spans),
      tables_(tables),
      query_tokens_(
          add_input(model, {kQueryTokensInput, {DType::kInt64}, std::vector<DeclaredDim>(2)})),
      query_places_(
          add_input(model, {kQueryPlacesInput, {DType::kInt64}, std::vector<DeclaredDim>(1)})),
      filled_slots_(
          add_input(model, {kFilledSlotsInput, {DType::kBool}, std::vector<DeclaredDim>(2)})) {}

Expr GatheredAttention::operator()(Expr q, const Values& pools, Value* sinks,
                                   const Attributes& attributes) const {
  Builder& b = q.builder();
  // An empty slot may hold anything, which a weight of 0 would not cancel.
  const auto cache = [&](Value* pool) {
    const Expr rows =
        ops::gather(b(pool), tables_).reshape({0, -1, pool->dim(2).value(), pool->dim(3).value()});
    return b.where(b(filled_slots_).unsqueeze({2, 3}), rows, rows.like(0))
        .cast(q->dtype())
        .transpose({0, 2, 1, 3});
  };
  const Expr y = b.op(ops::kCausalAttention,
                      {ops::gather(q, query_tokens_), cache(pools[0]), cache(pools[1]),
                       b(spans_).slice(1, 2, 3).squeeze({1}), nullptr, sinks},
                      attributes);
  return ops::gather(y.reshape_to(b.concat({b.ints({-1}), q.dims(1)})), query_places_)
      .reshape_to(q.dims());
}

}  // namespace onward::generation
