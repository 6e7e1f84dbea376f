// Running totals along an axis.

#include "ops/families.h"

namespace onward::ops {

void define_cumulative(OpRegistry& ops) {
  for (const auto& [name, since] : {std::pair{"CumSum", 14}, {"CumProd", 26}}) {
    ops.add({.name = name,
             .since = since,
             .signature = "T:number, #index -> T",
             .attributes = {{"exclusive", 0}, {"reverse", 0}},
             .shapes = [](Inference& c) {
               if (const Tensor* axis = c.constant(1)) resolve_axis(axis->to_int(), c.rank(0));
               same_shape(c);
             }});
  }
  ops.add({.name = "LogCumSumExp",
           .since = 29,
           .signature = "T:float -> T",
           .attributes = {{"axis", 0}},
           .shapes = [](Inference& c) {
             resolve_axis(c.node.integer("axis"), c.rank(0));
             same_shape(c);
           }});
}

}  // namespace onward::ops
