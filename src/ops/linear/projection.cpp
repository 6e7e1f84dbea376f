#include "ops/linear/projection.h"

#include "ops/families.h"
#include "ops/linear/matmul.h"

namespace onward::ops {
namespace {

Attributes projection_attributes(const Projection& p) {
  return {{"coding", static_cast<int64_t>(p.coding)},
          {"transposed", p.is_transposed},
          {"bits", p.bits},
          {"block_size", p.block_size},
          {"rounds_input", p.rounds_input},
          {"experts", p.experts},
          {"weight_shape", Ints{p.matrix().depth(), p.matrix().rows() / p.experts}}};
}

Expr add_projection(const char* op, const Projection& p, Expr first, Value* second) {
  Values inputs = {first, second};
  inputs.insert(inputs.end(), p.tensors.begin(), p.tensors.end());
  return first.builder().op(op, inputs, projection_attributes(p));
}

}  // namespace

void projection_shapes(Inference& c) {
  Dims weights = to_dims(c.node.ints("weight_shape"));
  if (c.node.flag("backward")) std::swap(weights[0], weights[1]);
  Dims shape = matmul_shape(c.shape(0), weights);
  if (c.has(kProjectChoices)) {
    c.require_rank(0, 3, "the input");
    c.require_rank(kProjectChoices, 2, "the choices");
    const Dims& choices = c.shape(kProjectChoices);
    c.require_shape(0, {choices[0], shape[1] == 1 ? 1 : choices[1], weights[0]}, "the input");
    shape = {choices[0], choices[1], weights[1]};
  }
  c.set_shape(std::move(shape));
}

void look_up_shapes(Inference& c) {
  Dims shape = c.shape(0);
  shape.emplace_back(c.node.ints("weight_shape")[0]);
  c.set_shape(std::move(shape));
}

Projection Projection::of(const Node& node) {
  return {{node.inputs().begin() + kFirstStoredInput, node.inputs().end()},
          static_cast<StoredMatrix::Coding>(node.integer("coding")),
          node.flag("transposed"),
          static_cast<int>(node.integer("bits")),
          node.integer("block_size"),
          node.flag("rounds_input"),
          node.integer("experts")};
}

StoredMatrix Projection::matrix() const {
  StoredMatrix stored = {{}, coding, is_transposed, bits, block_size};
  for (const Value* tensor : tensors) stored.tensors.push_back(*tensor->constant());
  return stored;
}

Expr Projection::apply(Expr x, Value* choices) const {
  return add_projection(kProject, *this, x, choices);
}

Expr Projection::apply_backward(Expr dy, Value* choices) const {
  return add_projection(kBackProject, *this, dy, choices);
}

Expr Projection::look_up(Expr indices) const {
  return add_projection(kLookUp, *this, indices, nullptr);
}

void define_projection(OpRegistry& ops) {
  const Attributes attributes = {"coding",       "transposed", "bits",        "block_size",
                                 "rounds_input", "experts",    "weight_shape"};
  for (const bool is_backward : {false, true}) {
    OpDef op = {.name = is_backward ? kBackProject : kProject,
                .signature = "float32, int64?, any... -> float32",
                .attributes = attributes,
                .shapes = projection_shapes};
    op.attributes.emplace_back("backward", is_backward);
    ops.add(std::move(op));
  }
  ops.add({.name = kLookUp,
           .signature = "int64, int64?, any... -> float32",
           .attributes = attributes,
           .shapes = look_up_shapes});
}

}  // namespace onward::ops
