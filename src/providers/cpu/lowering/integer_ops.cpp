#include "providers/cpu/lowering/integer_ops.h"

#include "ops/quantization.h"

namespace onward::cpu {
namespace {

void check_parameters(const Inference& c) {
  const Dim columns = c.node.has("weight_shape")
                          ? c.node.ints("weight_shape")[c.node.is(kIntegerLinear) ? 1 : 0]
                          : c.shape(1)[0];
  ops::require_one_or_each(c, kInputZeroInput, 1, "the input's zero point");
  ops::require_one_or_each(c, kWeightZeroInput, columns, "the weights' zero point");
  ops::require_one_or_each(c, kOffsetsInput, columns, "the integer bias");
  ops::require_one_or_each(c, kScalesInput, columns, "the scale");
}

}  // namespace

void define_integer_ops(OpRegistry& ops) {
  for (const auto& [name, kin] : {std::pair{kIntegerLinear, kLinear}, {kIntegerConv, kConv}}) {
    OpDef op = ops.get(kin);
    op.name = name;
    op.signature = "X:int, int, float32?, float32?, X?, int?, int32?, float32? -> *";
    op.attributes.emplace_back("weight_dtype");
    op.types = [](Inference& c) {
      c.out().type.dtype = c.has(kScalesInput) ? DType::kFloat32 : DType::kInt32;
    };
    op.shapes = [product_shapes = op.shapes](Inference& c) {
      product_shapes(c);
      check_parameters(c);
    };
    ops.add(std::move(op));
  }
}

}  // namespace onward::cpu
