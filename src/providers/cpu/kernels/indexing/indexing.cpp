// Operators that read or write at positions that a tensor lists. Every index is checked.

#include <algorithm>

#include "providers/cpu/compute/elementwise/walk.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// Indices reads input 1, which is int32 or int64.
class Indices {
 public:
  Indices(const Call& call, bool is_wide) : data_(call.in(1)), is_wide_(is_wide) {}

  /// Returns index `i`, as a position on an axis of this size.
  int64_t position(int64_t i, int64_t size) const {
    const int64_t index = is_wide_ ? reinterpret_cast<const int64_t*>(data_)[i]
                                   : reinterpret_cast<const int32_t*>(data_)[i];
    require(index >= -size && index < size, "index {} is out of range for an axis of size {}",
            index, size);
    return index < 0 ? index + size : index;
  }

 private:
  const std::byte* data_;
  bool is_wide_;
};

bool has_wide_indices(const Setup& s) { return s.dtype(1) == DType::kInt64; }

/// Fills the output with `count` blocks; `source(indices, i)` says which block of the input is the
/// ith.
template <class Source>
Launch gather_blocks(Setup& s, int64_t block, Source source) {
  return visit_storage(s.dtype(), [&]<class T>() -> Launch {
    return [=, count = s.out_size() / block, wide = has_wide_indices(s)](const Call& call) {
      const Indices indices(call, wide);
      const T* input = call.in<T>(0);
      T* output = call.out<T>();
      const double cycles = 8 + static_cast<double>(block * sizeof(T)) / 8;
      call.team().for_ranges(count, cycles, [&](int64_t i, int64_t end) {
        for (; i < end && block == 1; ++i) output[i] = input[source(indices, i)];
        for (; i < end; ++i)
          std::copy_n(input + source(indices, i) * block, block, output + i * block);
      });
    };
  });
}

Launch gather(Setup& s) {
  const Shape shape = s.shape();
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  return gather_blocks(s, product(shape, axis + 1),
                       [size = shape[axis], count = s.size(1)](const Indices& indices, int64_t i) {
                         return i / count * size + indices.position(i % count, size);
                       });
}

/// Tuples finds the blocks that GatherND's and ScatterND's tuples of indices select.
struct Tuples {
  Tuples(const Setup& s, int64_t batch_axes) {
    const Shape shape = s.shape();
    const Shape indices = s.shape(1);
    sizes.assign(shape.begin() + batch_axes, shape.begin() + batch_axes + indices.back());
    block = product(shape, batch_axes + indices.back());
    per_batch = product(indices, batch_axes, s.rank(1) - 1);
  }

  int64_t operator()(const Indices& indices, int64_t tuple) const {
    int64_t flat = tuple / per_batch;
    int64_t i = tuple * std::ssize(sizes);
    for (const int64_t size : sizes) flat = flat * size + indices.position(i++, size);
    return flat;
  }

  Shape sizes;
  int64_t block;
  int64_t per_batch;
};

Launch gather_nd(Setup& s) {
  const Tuples tuples(s, s.node.integer("batch_dims"));
  return gather_blocks(s, tuples.block, tuples);
}

/// An ElementWalk finds the elements that GatherElements' and ScatterElements' indices select.
class ElementWalk {
 public:
  explicit ElementWalk(const Setup& s) : wide_(has_wide_indices(s)), walk_({}, {}) {
    const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
    Ints strides = strides_of(s.shape());
    size_ = s.shape()[axis];
    stride_ = std::exchange(strides[axis], 0);
    walk_ = Walk(s.shape(1), {strides_of(s.shape(1)), strides});
  }

  /// Calls `visit(offset among the indices, offset in the data)`.
  template <class Visit>
  void run(const Call& call, Team& team, const Visit& visit) const {
    const Indices indices(call, wide_);
    const int64_t step = walk_.steps()[1];
    walk_.run(team, 4, [&](const Walk::Offsets& at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        visit(at[0] + i, at[1] + i * step + indices.position(at[0] + i, size_) * stride_);
      }
    });
  }

 private:
  bool wide_;
  Walk walk_;
  int64_t size_;
  int64_t stride_;
};

Launch gather_elements(Setup& s) {
  return visit_storage(s.dtype(), [&]<class T>() -> Launch {
    return [walk = ElementWalk(s)](const Call& call) {
      const T* input = call.in<T>(0);
      T* output = call.out<T>();
      walk.run(call, call.team(), [&](int64_t i, int64_t from) { output[i] = input[from]; });
    };
  });
}

/// Combines `count` updates into the data.
using Update = void (*)(const void* updates, void* data, int64_t count);

template <class F>
Update combining(DType dtype) {
  return visit_number_or_bool(dtype, []<class T>() -> Update {
    return [](const void* updates, void* data, int64_t count) {
      auto* target = static_cast<T*>(data);
      std::transform(target, target + count, static_cast<const T*>(updates), target, F());
    };
  });
}

Update update_of(const Setup& s) {
  switch (s.node.choice("reduction", {"none", "add", "mul", "max", "min"})) {
    case 1:
      return combining<Plus>(s.dtype());
    case 2:
      return combining<Times>(s.dtype());
    case 3:
      return combining<Larger>(s.dtype());
    case 4:
      return combining<Smaller>(s.dtype());
    default:
      return visit_storage(s.dtype(), []<class T>() -> Update {
        return [](const void* updates, void* data, int64_t count) {
          std::copy_n(static_cast<const T*>(updates), count, static_cast<T*>(data));
        };
      });
  }
}

using Offsets = std::function<void(const Call&, FunctionRef<void(int64_t update, int64_t offset)>)>;

/// Updates go in order on one thread, since several may hit one place.
Launch scatter_blocks(Setup& s, int64_t block, Offsets offsets) {
  s.allow_in_place(0);
  return [=, update = update_of(s), dtype = s.dtype(), size = s.size(),
          offsets = std::move(offsets)](const Call& call) {
    const size_t bytes = block * size_of(dtype);
    // The data may be a variable, which a bad index must not leave half written.
    if (call.in(0) == call.out()) offsets(call, [](int64_t, int64_t) {});
    copy_elements(dtype, call.in(0), call.out(), size);
    offsets(call, [&](int64_t i, int64_t offset) {
      update(call.in(2) + i * bytes, call.out() + offset * bytes, block);
    });
  };
}

Launch scatter_elements(Setup& s) {
  return scatter_blocks(s, 1, [walk = ElementWalk(s)](const Call& call, const auto& visit) {
    Team alone(1);
    walk.run(call, alone, visit);
  });
}

Launch scatter_nd(Setup& s) {
  const Tuples tuples(s, 0);
  return scatter_blocks(s, tuples.block,
                        [tuples, wide = has_wide_indices(s)](const Call& call, const auto& visit) {
                          const Indices indices(call, wide);
                          for (int64_t i = 0; i < tuples.per_batch; ++i)
                            visit(i, tuples(indices, i));
                        });
}

bool can_scatter(const Node& node) {
  const std::string& reduction = node.string("reduction");
  return reduction == "none" || (reduction != "mean" && native_numbers_or_bool(node));
}

Launch tensor_scatter(Setup& s) {
  s.allow_in_place(0);
  const Shape shape = s.shape();
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  return [batch = shape[0], lines = product(shape, 1, axis), capacity = shape[axis],
          rows = s.shape(1)[axis], row_size = product(shape, axis + 1), dtype = s.dtype(),
          wraps = s.node.string("mode") == "circular"](const Call& call) {
    const auto start_of = [&](int64_t entry) {
      const int64_t start = call.in(2) != nullptr ? call.in<int64_t>(2)[entry] : 0;
      return wraps ? (start % capacity + capacity) % capacity : start;
    };
    // The cache may be a variable, which a bad index must not leave half written.
    for (int64_t entry = 0; entry < batch; ++entry) {
      require(start_of(entry) >= 0 && (wraps ? 0 : start_of(entry)) <= capacity - rows,
              "{} new rows after {} old ones do not fit a cache of {}", rows, start_of(entry),
              capacity);
    }
    copy_elements(dtype, call.in(0), call.out(), batch * lines * capacity * row_size);
    const auto row_bytes = static_cast<int64_t>(row_size * size_of(dtype));
    call.team().for_ranges(
        batch * lines, static_cast<double>(rows * row_bytes) / 4, [&](int64_t line, int64_t end) {
          for (; line < end; ++line) {
            const int64_t start = start_of(line / lines);
            const int64_t unwrapped = std::min(rows, capacity - start);
            const std::byte* source = call.in(1) + line * rows * row_bytes;
            std::byte* target = call.out() + line * capacity * row_bytes;
            copy_elements(dtype, source, target + start * row_bytes, unwrapped * row_size);
            copy_elements(dtype, source + unwrapped * row_bytes, target,
                          (rows - unwrapped) * row_size);
          }
        });
  };
}

}  // namespace

void add_indexing(KernelTable& table) {
  table.add("Gather", any_type, gather);
  table.add("GatherElements", any_type, gather_elements);
  table.add("GatherND", any_type, gather_nd);
  table.add("ScatterElements", can_scatter, scatter_elements);
  table.add("ScatterND", can_scatter, scatter_nd);
  table.add("TensorScatter", any_type, tensor_scatter);
}

}  // namespace onward::cpu
