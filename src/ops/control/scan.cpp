// Scan, as a Loop that takes a slice of each scanned input on each trip.

#include "ops/families.h"

namespace onward::ops {
namespace {

/// This is Scan as it was in opset 8.
constexpr const char* kBatchedScan = "onward.BatchedScan";

/// Returns entry `i` of a list that may be absent.
int64_t entry(const Node& node, std::string_view attribute, size_t i) {
  const Ints& list = node.ints(attribute);
  require(list.empty() || i < list.size(), "'{}' is too short", attribute);
  return list.empty() ? 0 : list[i];
}

size_t state_count(const Node& node, size_t inputs) {
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned >= 1 && scanned <= static_cast<int64_t>(inputs),
          "expected 'num_scan_inputs' to be from 1 to {}, got {}", inputs, scanned);
  return inputs - scanned;
}

std::vector<Facts> body_inputs(const Inference& c) {
  const size_t first = c.node.is(kBatchedScan) ? 1 : 0;
  require(c.input_count() > first, "it has nothing to scan");
  const size_t states = state_count(c.node, c.input_count() - first);
  std::vector<Facts> inputs;
  for (size_t i = first; i < c.input_count(); ++i) {
    require(c.has(i), "input {} is required, but missing", i);
    // Unlike a Loop's, a state keeps its shape. Only its rank is relied on.
    Facts& facts = inputs.emplace_back(Facts{c.in(i).type, c.in(i).shape});
    if (!facts.shape) continue;
    Dims& shape = *facts.shape;
    const auto drop = [&](int64_t axis) {
      shape.erase(shape.begin() + resolve_axis(axis, std::ssize(shape)));
    };
    if (first == 1) drop(0);
    if (i - first < states) {
      shape = unknown_dims(std::ssize(shape));
    } else {
      drop(entry(c.node, "scan_input_axes", i - first - states));
    }
  }
  return inputs;
}

Expr with_first_axis_at(Expr x, int64_t axis) {
  if (x->rank() >= 0) {
    Ints permutation = iota(0, x->rank());
    std::rotate(permutation.begin(), permutation.begin() + 1,
                permutation.begin() + resolve_axis(axis, x->rank()) + 1);
    return x.transpose(permutation);
  }
  // Einsum can move an axis of a tensor whose rank is known only when it runs.
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
  const std::string_view passed = kLetters.substr(0, axis > 0 ? axis : -(axis + 1));
  const std::string equation =
      axis > 0 ? text("T{0}...->{0}T...", passed) : text("T...{0}->...T{0}", passed);
  return x.then("Einsum", {{"equation", equation}});
}

/// `inputs` are the states, the scanned inputs and the body's captures.
Values scan(Builder& b, const Node& node, const Values& inputs, Value* length) {
  const size_t own = inputs.size() - node.capture_count;
  const size_t states = state_count(node, own);
  const auto axis_of = [&](size_t i) { return entry(node, "scan_input_axes", i); };
  if (length == nullptr) length = gather(b(inputs[states]).dims(), b.integer(axis_of(0)));
  Values captures(inputs.begin() + static_cast<ptrdiff_t>(states), inputs.end());
  captures.push_back(length);

  const auto step = [&](Builder& inner, Expr trip, const Values& carried, const Values& outer) {
    Values arguments;
    for (size_t i = 0; i < states; ++i) {
      const int64_t rank = inputs[i]->rank();
      arguments.push_back(rank > 0 ? with_rank(inner(carried[i]), rank) : carried[i]);
    }
    for (size_t i = 0; i + 1 < outer.size(); ++i) {
      if (i >= own - states) {
        arguments.push_back(outer[i]);
        continue;
      }
      const bool backwards = entry(node, "scan_input_directions", i) != 0;
      arguments.push_back(
          gather(inner(outer[i]), backwards ? inner(outer.back()) - 1 - trip : trip, axis_of(i)));
    }
    return inner.inline_graph(node.subgraph("body"), arguments);
  };
  Values results = build_loop(
      b, length, {inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(states)}, captures, step);

  for (size_t i = states; i < results.size(); ++i) {
    Expr stacked = b(results[i]);
    if (entry(node, "scan_output_directions", i - states) != 0) {
      stacked = gather(stacked, b(length) - 1 - positions(b(length)));
    }
    if (const int64_t axis = entry(node, "scan_output_axes", i - states); axis != 0) {
      stacked = with_first_axis_at(stacked, axis);
    }
    results[i] = stacked;
  }
  return results;
}

/// Builds a Loop over the batch, around a Scan. Outputs of a sample that is short are padded with
/// zeros.
Values batched_scan(Builder& b, const Node& node) {
  const size_t own = node.inputs().size() - node.capture_count - 1;
  const size_t states = state_count(node, own);
  const auto sample = [&](Builder& inner, Expr index, const Values&, const Values& outer) {
    Values inputs(outer.begin() + 1, outer.end());
    for (size_t i = 0; i < own; ++i) inputs[i] = gather(inner(inputs[i]), index);
    if (outer[0] == nullptr) return scan(inner, node, inputs, nullptr);
    const Expr length = gather(inner(outer[0]), index);
    Values results = scan(inner, node, inputs, length);
    const Expr pads = inner.concat({inner.ints({0}), inner(inputs[states]).dim(0) - length});
    for (size_t i = states; i < results.size(); ++i) {
      results[i] = inner.op("Pad", {results[i], pads, nullptr, inner.ints({0})});
    }
    return results;
  };
  return build_loop(b, b(node.input(1)).dim(0), {}, node.inputs(), sample);
}

}  // namespace

void define_scan(OpRegistry& ops) {
  OpDef op = {.name = "Scan",
              .signature = "any... -> *...",
              .attributes = {"num_scan_inputs", "scan_input_axes", "scan_input_directions",
                             "scan_output_axes", "scan_output_directions"},
              .traits = kMacro,
              .subgraph_inputs = body_inputs,
              .decompose = [](Builder& b, const Node& node) {
                return scan(b, node, node.inputs(), nullptr);
              }};
  ops.add(op);
  op.name = kBatchedScan;
  op.signature = "int64?, any... -> *...";
  op.decompose = batched_scan;
  ops.add(std::move(op));
}

}  // namespace onward::ops
