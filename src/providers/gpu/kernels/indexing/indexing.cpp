// Operators that read or write at positions that a tensor lists.

#include "providers/gpu/kernels/indexing/in_place.h"
#include "providers/gpu/kernels/table.h"

namespace onward::gpu {
namespace {

/// A bad index is reported, and its element left alone.
constexpr std::string_view kResolve = R"(
#define IS_WITHIN(index, size) ((index) >= -(i64)(size) && (index) < (size))
#define RESOLVED(index, size) ((idx)((index) < 0 ? (index) + (size) : (index)))
)";

Task indexed(const Gpu& gpu, Setup& s, const char* name, const std::string& range) {
  return gpu.task(name)
      .include(kResolve)
      .reads("indices", input(s, 1))
      .may_fail(s.node, "index {} is out of range for " + range);
}

std::string axis_text(int64_t size) { return text("an axis of size {}", size); }

Launch gather(Setup& s, const Gpu& gpu) {
  const Shape shape = s.shape();
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  const int64_t inner = product(shape, axis + 1);
  const Array y = output(s).in_words(inner);
  return indexed(gpu, s, "gather", axis_text(shape[axis]))
      .reads("x", input(s).as(y.dtype))
      .writes("y", y)
      .index("size", shape[axis])
      .index("count", s.size(1))
      .index("inner", inner / (s.out_size() / y.size))
      .for_each(y.size, R"(
        const i64 index = indices(i / inner % count);
        if (!IS_WITHIN(index, size)) FAIL(index);
        else set_y(i, x((i / inner / count * size + RESOLVED(index, size)) * inner + i % inner));
      )");
}

/// Entries describes both kinds of indices, as `inner` neighbouring elements for each of `outer *
/// count` entries. LOCATE(entry, column, offset) gives where an element lies in the data, or -1.
/// Only entries with the same `entry / count` can meet there, and only in the same column.
struct Entries {
  Task task;
  int64_t outer;
  int64_t count;
  int64_t inner;
};

Entries element_entries(const Gpu& gpu, Setup& s, const char* name) {
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  const Shape sizes = s.shape(1);
  Ints strides = strides_of(s.shape());
  const int64_t stride = std::exchange(strides[axis], 0);
  return {indexed(gpu, s, name, axis_text(s.shape()[axis]))
              .indices("sizes", sizes)
              .indices("strides", strides)
              .index("size", s.shape()[axis])
              .index("stride", stride)
              .define("LOCATE(entry, column, offset)", R"({
                const idx at = (entry) * inner + (column);
                const i64 index = indices(at);
                offset = -1;
                if (!IS_WITHIN(index, size)) FAIL(index);
                else offset = OFFSET(at, sizes, strides) + RESOLVED(index, size) * stride;
              })"),
          product(sizes, 0, axis), sizes[axis], product(sizes, axis + 1)};
}

Entries slice_entries(const Gpu& gpu, Setup& s, const char* name, int64_t batch_axes) {
  const Shape data = s.shape();
  const Shape indices = s.shape(1);
  const int64_t depth = indices.back();
  // One more axis keeps the array from being empty.
  Shape sizes(data.begin() + batch_axes, data.begin() + batch_axes + depth);
  sizes.push_back(1);
  return {indexed(gpu, s, name, text("data of shape {}", data))
              .indices("sizes", sizes)
              .define("LOCATE(entry, column, offset)", R"({
                offset = (entry) / count;
                for (int axis = 0; axis < COUNT(sizes) - 1 && offset >= 0; ++axis) {
                  const i64 index = indices((entry) * (COUNT(sizes) - 1) + axis);
                  if (!IS_WITHIN(index, sizes[axis])) FAIL(index);
                  offset = IS_WITHIN(index, sizes[axis]) ? offset * sizes[axis] + RESOLVED(index, sizes[axis]) : -1;
                }
                if (offset >= 0) offset = offset * inner + (column);
              })"),
          product(data, 0, batch_axes), product(indices, batch_axes, std::ssize(indices) - 1),
          product(data, batch_axes + depth)};
}

Launch gather_entries(Setup& s, const Gpu& gpu) {
  auto [task, outer, count, inner] =
      s.node.is("GatherND") ? slice_entries(gpu, s, "gather_slices", s.node.integer("batch_dims"))
                            : element_entries(gpu, s, "gather_elements");
  return task.reads("x", input(s).raw())
      .writes("y", output(s).raw())
      .index("count", count)
      .index("inner", inner)
      .for_each(s.out_size(), R"(
        idx offset;
        LOCATE(i / inner, i % inner, offset);
        if (offset >= 0) set_y(i, x(offset));
      )");
}

int reduction_of(const Node& node) {
  return node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
}

/// Atomic sums would come out differently in each run. Instead a first kernel gives each update an
/// offset and a bucket, and each thread of a second goes through its bucket's updates in order.
Launch scatter(Setup& s, const Gpu& gpu) {
  auto [task, outer, count, inner] = s.node.is("ScatterND")
                                         ? slice_entries(gpu, s, "scatter_slices", 0)
                                         : element_entries(gpu, s, "scatter_elements");
  task.index("count", count).index("inner", inner);
  const int reduction = reduction_of(s.node);
  if (reduction == 0) {
    task.reads("updates", input(s, 2).raw()).writes("y", output(s).raw());
    return in_order({start_from_data(s, gpu), task.for_each(s.size(2), R"(
      idx offset;
      LOCATE(i / inner, i % inner, offset);
      if (offset >= 0) set_y(offset, updates(i));
    )")});
  }
  const int64_t lines = std::max<int64_t>(outer * inner, 1);
  const int64_t buckets = std::min(std::max<int64_t>(gpu.abilities.width / lines, 1), count);
  const std::array<const char*, 4> of_numbers = {"PLUS", "TIMES", "LARGER", "SMALLER"};
  const std::array<const char*, 4> of_bools = {"MAX", "MIN", "MAX", "MIN"};
  // The columns of a slice lie together, so they share a place.
  const int64_t places_in_entry = s.node.is("ScatterND") ? std::min<int64_t>(inner, 1) : inner;
  const int64_t places = outer * count * places_in_entry;
  task.writes("offsets", scratch(s, DType::kInt64, places))
      .writes("owners", scratch(s, DType::kInt32, places))
      .index("buckets", buckets)
      .index("places_in_entry", places_in_entry)
      .reads("updates", input(s, 2))
      .writes("y", output(s))
      .define("COMBINE", (s.dtype() == DType::kBool ? of_bools : of_numbers)[reduction - 1]);
  const Command place = Task(task).for_each(places, R"(
    idx offset;
    LOCATE(i / places_in_entry, i % places_in_entry, offset);
    set_offsets(i, offset);
    set_owners(i, offset < 0 ? -1 : offset / inner % buckets);
  )");
  // Many updates of one element take no longer than reading them: they are loaded 16 at a time, and
  // the element is held until another is met.
  return in_order({start_from_data(s, gpu), place, task.for_each(outer * buckets * inner, R"(
    const idx column = i % inner;
    const idx own_place = column % places_in_entry;
    const int bucket = i / inner % buckets;
    const idx end = (i / inner / buckets + 1) * count;
    #define EACH_ENTRY _Pragma("unroll") for (int p = 0; p < 16; ++p)
    #define PLACE(entry) ((entry) * places_in_entry + own_place)
    idx held = -1;
    y_t value = 0;
    for (idx first = end - count; first < end; first += 16) {
      int own = 0;
      EACH_ENTRY own |= (first + p < end && owners(PLACE(first + p)) == bucket) << p;
      if (own == 0) continue;
      idx targets[16];
      y_t terms[16];
      EACH_ENTRY {
        targets[p] = own >> p & 1 ? (idx)offsets(PLACE(first + p)) + column - own_place : -1;
        terms[p] = own >> p & 1 ? updates((first + p) * inner + column) : 0;
      }
      EACH_ENTRY {
        if (targets[p] < 0) continue;
        if (targets[p] != held) {
          if (held >= 0) set_y(held, value);
          held = targets[p];
          value = y(held);
        }
        value = COMBINE(value, terms[p]);
      }
    }
    if (held >= 0) set_y(held, value);
  )")});
}

Launch tensor_scatter(Setup& s, const Gpu& gpu) {
  const Shape shape = s.shape();
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  const int64_t rows = s.shape(1)[axis];
  return in_order(
      {start_from_data(s, gpu),
       gpu.task("append_rows")
           .reads("x", input(s, 1).raw())
           .reads_if_given("starts", s, 2)
           .writes("y", output(s).raw())
           .define("WRAPS", s.node.string("mode") == "circular" ? 1 : 0)
           .index("lines", product(shape, 1, axis))
           .index("capacity", shape[axis])
           .index("rows", rows)
           .index("inner", product(shape, axis + 1))
           .may_fail(s.node, text("{} new rows after {{}} old ones do not fit a cache of {}", rows,
                                  shape[axis]))
           .for_each(s.size(1), R"(
             const idx line = i / inner / rows;
             i64 start = 0;
             #if HAS_starts
             start = starts(line / lines);
             #endif
             if (WRAPS) start = (start % capacity + capacity) % capacity;
             if (start < 0 || (WRAPS ? 0 : start) > capacity - rows) FAIL(start);
             else set_y((line * capacity + ((idx)start + i / inner % rows) % capacity) * inner + i % inner, x(i));
           )")});
}

}  // namespace

void add_indexing(KernelTable& table) {
  using enum KernelTable::Work;
  table.add("Gather", kMoves, gather);
  table.add("GatherElements", kMoves, gather_entries);
  table.add("GatherND", kMoves, gather_entries);
  // A sum in 16 bits would round after each term, and a mean is a composite.
  const auto is_direct = [](const Node& node) {
    const DType dtype = node.input(0)->dtype();
    return reduction_of(node) == 0 || (reduction_of(node) < 5 && widened(dtype) == dtype);
  };
  table.add("ScatterElements", kComputes, scatter, is_direct);
  table.add("ScatterND", kComputes, scatter, is_direct);
  table.add("TensorScatter", kMoves, tensor_scatter);
}

}  // namespace onward::gpu
