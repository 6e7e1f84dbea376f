// Sequences and optionals. A sequence shares its tensors' storage with whatever they came from.

#include "providers/cpu/kernels/table.h"
#include "runtime/run.h"

namespace onward::cpu {
namespace {

using Results = std::vector<Datum>;

/// Wraps one result. Writing `{datum}` would be wrong for a sequence, which would become the list
/// of outputs.
Results only(Datum datum) {
  Results results;
  results.push_back(std::move(datum));
  return results;
}

/// Resolves a negative position. `last` is the highest that is allowed.
int64_t position_in(const Rope& items, int64_t position, int64_t last) {
  const int64_t resolved = position < 0 ? position + std::ssize(items) : position;
  require(resolved >= 0 && resolved <= last, "position {} is outside a sequence of length {}",
          position, items.size());
  return resolved;
}

Results construct(const DynamicCall& call) {
  Datum::Sequence items;
  items.reserve(call.inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) items.emplace_back(call.tensor(i));
  return only(std::move(items));
}

Results item_at(const DynamicCall& call) {
  const auto& items = call.inputs[0]->sequence();
  return only(items[position_in(items, call.tensor(1).to_int(), std::ssize(items) - 1)]);
}

Results insert(const DynamicCall& call) {
  const auto& items = call.inputs[0]->sequence();
  const int64_t end = std::ssize(items);
  const int64_t position = call.has(2) ? call.tensor(2).to_int() : end;
  return only(items.with(position_in(items, position, end), call.tensor(1)));
}

Results erase(const DynamicCall& call) {
  const auto& items = call.inputs[0]->sequence();
  const int64_t position = call.has(1) ? call.tensor(1).to_int() : -1;
  return only(items.without(position_in(items, position, std::ssize(items) - 1)));
}

Results length(const DynamicCall& call) {
  return only(Tensor::scalar<int64_t>(std::ssize(call.inputs[0]->sequence())));
}

/// Each part takes memory of its own, however small it is, and an empty tensor can claim any
/// length.
Ints equal_lengths(const DynamicCall& call, int64_t total, int64_t each) {
  require(each > 0, "expected the split to be positive, got {}", each);
  const int64_t most = std::max<int64_t>(call.tensor(0).size(), 1 << 20);
  require(total / each <= most, "expected an empty tensor to make at most {} parts, got {}", most,
          total / each);
  call.run.environment().arena(Environment::kHost).require_room(total / each * sizeof(Datum));
  Ints lengths(total / each, each);
  if (total % each != 0) lengths.push_back(total % each);
  return lengths;
}

/// The split is one length for every part but the last, or a list of lengths.
Ints part_lengths(const DynamicCall& call, int64_t total) {
  if (!call.has(1)) return equal_lengths(call, total, 1);
  const Tensor& split = call.tensor(1);
  require(split.rank() <= 1, "expected the split to be a scalar or a vector, got shape {}",
          split.shape());
  if (split.rank() == 0) return equal_lengths(call, total, split.to_int());
  Ints lengths = split.to_ints();
  int64_t left = total;
  for (const int64_t part : lengths) left = part >= 0 && part <= left ? left - part : -1;
  require(left == 0, "expected the split to be lengths that add up to {}, got {}", total, lengths);
  return lengths;
}

/// Copies `count` runs of `run` elements. The strides are in elements too.
void copy_runs(DType dtype, int64_t count, int64_t run, const std::byte* source,
               int64_t source_stride, std::byte* target, int64_t target_stride) {
  const size_t size = size_of(dtype);
  for (int64_t i = 0; i < count && run > 0; ++i) {
    copy_elements(dtype, source + i * source_stride * size, target + i * target_stride * size, run);
  }
}

Results split_to_sequence(const DynamicCall& call) {
  const Tensor& x = call.tensor(0);
  const int64_t axis = resolve_axis(call.node.integer("axis"), x.rank());
  const int64_t total = x.shape()[axis];
  const int64_t inner = product(x.shape(), axis + 1);
  const Ints lengths = part_lengths(call, total);
  const bool keeps_axis = call.has(1) || call.node.flag("keepdims");

  Datum::Sequence parts;
  parts.reserve(lengths.size());
  const std::byte* source = x.bytes();
  for (const int64_t part_length : lengths) {
    Shape shape = x.shape();
    shape[axis] = part_length;
    if (!keeps_axis) shape.erase(shape.begin() + axis);
    Tensor part = call.allocate(x.dtype(), std::move(shape));
    const int64_t run = part_length * inner;
    copy_runs(x.dtype(), product(x.shape(), 0, axis), run, source, total * inner, part.bytes(),
              run);
    if (x.size() > 0) source += run * size_of(x.dtype());
    parts.emplace_back(std::move(part));
  }
  return only(std::move(parts));
}

Shape joined_shape(const Rope& items, int64_t axis, bool stacks) {
  const Shape& first = items[0].tensor().shape();
  int64_t total = 0;
  for (const Datum& item : items) {
    Shape shape = item.tensor().shape();
    if (!stacks && shape.size() == first.size()) {
      require(shape[axis] <= INT64_MAX - total, "the joined tensor is too large");
      total += std::exchange(shape[axis], first[axis]);
    }
    require(shape == first, "expected the shapes to agree{}, got {} and {}",
            stacks ? "" : " but for the axis", first, item.tensor().shape());
  }
  Shape shape = first;
  if (stacks) shape.insert(shape.begin() + axis, 0);
  shape[axis] = stacks ? std::ssize(items) : total;
  return shape;
}

Results concat_from_sequence(const DynamicCall& call) {
  const auto& items = call.inputs[0]->sequence();
  require(!items.empty(), "expected at least one tensor to join, got an empty sequence");
  const Tensor& first = items[0].tensor();
  const bool stacks = call.node.flag("new_axis");
  const int64_t axis = resolve_axis(call.node.integer("axis"), first.rank() + (stacks ? 1 : 0));
  const Tensor result = call.allocate(first.dtype(), joined_shape(items, axis, stacks));
  if (result.size() == 0) return only(result);
  const int64_t outer = product(result.shape(), 0, axis);
  std::byte* target = result.bytes();
  for (const Datum& item : items) {
    const int64_t run = item.tensor().size() / outer;
    copy_runs(first.dtype(), outer, run, item.tensor().bytes(), run, target, result.size() / outer);
    target += run * size_of(first.dtype());
  }
  return only(result);
}

Results optional(const DynamicCall& call) { return only(call.has(0) ? *call.inputs[0] : Datum()); }

Results get_element(const DynamicCall& call) {
  require(!call.inputs[0]->is_none(), "expected the optional to hold a value, got an empty one");
  return only(*call.inputs[0]);
}

Results has_element(const DynamicCall& call) {
  return only(Tensor::scalar(call.has(0) && !call.inputs[0]->is_none()));
}

}  // namespace

void add_sequences(KernelTable& table) {
  table.add("SequenceEmpty", any_type, [](const DynamicCall&) { return only(Datum::Sequence()); });
  table.add("SequenceConstruct", any_type, construct);
  table.add("SequenceAt", any_type, item_at);
  table.add("SequenceInsert", any_type, insert);
  table.add("SequenceErase", any_type, erase);
  table.add("SequenceLength", any_type, length);
  table.add("SplitToSequence", any_type, split_to_sequence);
  table.add("ConcatFromSequence", any_type, concat_from_sequence);
  table.add("Optional", any_type, optional);
  table.add("OptionalGetElement", any_type, get_element);
  table.add("OptionalHasElement", any_type, has_element);
}

}  // namespace onward::cpu
