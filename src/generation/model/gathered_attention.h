// Attention over a paged cache, for a provider that has no kernel for it. Each span becomes an
// entry of a batch, with a copy of its blocks, and standard operators do the rest.
#pragma once

#include "graph/builder.h"
#include "graph/model.h"

namespace onward::generation {

class GatheredAttention {
 public:
  /// Adds the inputs that it needs, besides the step's spans and block tables.
  GatheredAttention(Model& model, Value* spans, Value* tables);

  /// Does what ops::kPagedAttention would, on two pools of ops::kWriteRows.
  Expr operator()(Expr q, const Values& pools, Value* sinks, const Attributes& attributes) const;

 private:
  Value* spans_;
  Value* tables_;
  Value* query_tokens_;
  Value* query_places_;
  Value* filled_slots_;
};

}  // namespace onward::generation
