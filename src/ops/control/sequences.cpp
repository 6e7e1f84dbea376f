// Operators on sequences and optionals.

#include "ops/families.h"

namespace onward::ops {
namespace {

void scalar_shape(Inference& c) { c.set_shape({}); }

void shape_if_known(Inference& c) {
  if (c.has(0) && c.out().type.is_tensor()) c.out().shape = c.in(0).shape;
}

void optional_types(Inference& c) {
  c.out().type = c.has(0) ? c.in(0).type : c.node.type("type");
  require(c.out().type.dtype != DType::kUndefined, "expected 'type' to name an element type");
  c.out().type.optional = true;
}

void element_types(Inference& c) {
  c.out().type = c.in(0).type;
  c.out().type.optional = false;
}

/// The body sees one item of each sequence, and the whole of each tensor.
std::vector<Facts> map_body_inputs(const Inference& c) {
  require(c.has(0), "input 0 is required, but missing");
  std::vector<Facts> inputs;
  inputs.reserve(c.input_count());
  for (size_t i = 0; i < c.input_count(); ++i) {
    require(c.has(i), "input {} is required, but missing", i);
    const Type& type = c.in(i).type;
    require(type.is_tensor() || type.kind == Kind::kSequence,
            "expected input {} to be a tensor or a sequence of tensors, got {}", i, type);
    inputs.push_back(type.is_tensor() ? Facts{type, c.in(i).shape} : Facts{{type.dtype}});
  }
  return inputs;
}

Values sequence_map(Builder& b, const Node& node) {
  const Graph& body = node.subgraph("body");
  require(body.outputs().size() >= node.outputs().size(),
          "expected the body to have {} outputs, got {}", node.outputs().size(),
          body.outputs().size());
  const auto is_mapped = [&](size_t i) {
    return i + node.capture_count < node.inputs().size() && !node.input(i)->facts.type.is_tensor();
  };
  // Going as far as the longest makes any shorter sequence an error.
  Expr length = b.op("SequenceLength", {node.input(0)});
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (is_mapped(i)) length = length.with("Max", b.op("SequenceLength", {node.input(i)}));
  }
  Values empty;
  empty.reserve(body.outputs().size());
  for (const Value* output : body.outputs()) {
    empty.push_back(b.op("SequenceEmpty", {}, {{"dtype", output->dtype()}}));
  }
  const auto step = [&](Builder& inner, Expr trip, const Values& carried, const Values& outer) {
    Values arguments = outer;
    for (size_t i = 0; i < outer.size(); ++i) {
      if (is_mapped(i)) arguments[i] = inner.op("SequenceAt", {outer[i], trip});
    }
    Values results = inner.inline_graph(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = inner.op("SequenceInsert", {carried[i], results[i]});
    }
    return results;
  };
  return build_loop(b, length, empty, node.inputs(), step);
}

}  // namespace

void define_sequences(OpRegistry& ops) {
  const auto add = [&](OpDef op) {
    op.traits = kDynamic | kAnyRank;
    ops.add(std::move(op));
  };
  add({.name = "SequenceEmpty",
       .since = 11,
       .signature = "-> *",
       .attributes = {{"dtype", DType::kFloat32}},
       .types = [](Inference& c) {
         c.out().type = {c.node.dtype("dtype"), Kind::kSequence};
       }});
  add({.name = "SequenceConstruct", .since = 11, .signature = "T... -> [T]"});
  add({.name = "SequenceAt", .since = 11, .signature = "[T], index -> T"});
  add({.name = "SequenceInsert", .since = 11, .signature = "[T], T, index? -> [T]"});
  add({.name = "SequenceErase", .since = 11, .signature = "[T], index? -> [T]"});
  add({.name = "SequenceLength", .since = 11, .signature = "[T] -> int64", .shapes = scalar_shape});
  add({.name = "SplitToSequence",
       .since = 11,
       .signature = "T, index? -> [T]",
       .attributes = {{"axis", 0}, {"keepdims", 1}}});
  add({.name = "ConcatFromSequence",
       .since = 11,
       .signature = "[T] -> T",
       .attributes = {"axis", {"new_axis", 0}}});
  add({.name = "Optional",
       .since = 15,
       .signature = "*? -> *",
       .attributes = {"type"},
       .types = optional_types,
       .shapes = shape_if_known});
  add({.name = "OptionalGetElement",
       .since = 18,
       .signature = "* -> *",
       .types = element_types,
       .shapes = shape_if_known});
  add({.name = "OptionalHasElement",
       .since = 18,
       .signature = "*? -> bool",
       .shapes = scalar_shape});
  ops.add({.name = "SequenceMap",
           .signature = "[T], *?... -> *...",
           .traits = kMacro,
           .subgraph_inputs = map_body_inputs,
           .decompose = sequence_map});
}

}  // namespace onward::ops
