// Operators that read or write at positions that a tensor lists. Every index is checked.

#include <algorithm>

#include "providers/cpu/compute/elementwise/walk.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

[[noreturn]] void refuse_index(int64_t index, int64_t size) {
  fail(ErrorCode::kInvalidArgument, "index {} is out of range for an axis of size {}", index, size);
}

/// Indices reads input 1, which is int32 or int64.
class Indices {
 public:
  Indices(const Call& call, bool is_wide) : data_(call.in(1)), is_wide_(is_wide) {}

  /// Returns index `i`, as a position on an axis of this size.
  int64_t position(int64_t i, int64_t size) const {
    const int64_t index = is_wide_ ? reinterpret_cast<const int64_t*>(data_)[i]
                                   : reinterpret_cast<const int32_t*>(data_)[i];
    const int64_t wrapped = index + (size & index >> 63);
    if (static_cast<uint64_t>(wrapped) >= static_cast<uint64_t>(size)) refuse_index(index, size);
    return wrapped;
  }

 private:
  const std::byte* data_;
  bool is_wide_;
};

bool has_wide_indices(const Setup& s) { return s.dtype(1) == DType::kInt64; }

/// Fills the output with lines of `length` blocks. `source(indices, line, i)` says which block of
/// the input is a line's ith.
template <class Source>
Launch gather_blocks(Setup& s, int64_t length, int64_t block, Source source) {
  return visit_storage(s.dtype(), [&]<class T>() -> Launch {
    return [=, count = s.out_size() / block, wide = has_wide_indices(s)](const Call& call) {
      const auto copy = [=, indices = Indices(call, wide), input = call.in<T>(0)](
                            int64_t line, int64_t i, int64_t end, T* output) {
        for (; i < end && block == 1; ++i) *output++ = input[source(indices, line, i)];
        for (; i < end; ++i)
          output = std::copy_n(input + source(indices, line, i) * block, block, output);
      };
      const double cycles = 3 + static_cast<double>(block * sizeof(T)) / 8;
      call.team().for_ranges(count, cycles, [&](int64_t begin, int64_t end) {
        for (int64_t line = begin / length, at = begin; at < end; at = ++line * length)
          copy(line, at - line * length, std::min(length, end - line * length),
               call.out<T>() + at * block);
      });
    };
  });
}

Launch gather(Setup& s) {
  const Shape shape = s.shape();
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  return gather_blocks(s, s.size(1), product(shape, axis + 1),
                       [size = shape[axis]](Indices indices, int64_t line, int64_t i) {
                         return line * size + indices.position(i, size);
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

  int64_t operator()(Indices indices, int64_t batch, int64_t tuple) const {
    int64_t flat = batch;
    int64_t i = (batch * per_batch + tuple) * std::ssize(sizes);
    for (const int64_t size : sizes) flat = flat * size + indices.position(i++, size);
    return flat;
  }

  Shape sizes;
  int64_t block;
  int64_t per_batch;
};

Launch gather_nd(Setup& s) {
  const Tuples tuples(s, s.node.integer("batch_dims"));
  return gather_blocks(s, tuples.per_batch, tuples.block, tuples);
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

  /// Calls `visit(offset among the indices, offset in the data)` for a range of the indices.
  template <class Visit>
  void run(const Call& call, int64_t begin, int64_t end, const Visit& visit) const {
    walk_.run_part(begin, end, [&](const Walk::Offsets& at, int64_t count) {
      // These are copies, so that the visitor's stores cannot change them.
      const Indices indices(call, wide_);
      const Visit own = visit;
      const auto [size, stride, step] = std::array{size_, stride_, walk_.steps()[1]};
      for (int64_t i = at[0], last = i + count, line = at[1]; i < last; ++i, line += step)
        own(i, line + indices.position(i, size) * stride);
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
    return [walk = ElementWalk(s), count = s.size(1)](const Call& call) {
      const T* input = call.in<T>(0);
      T* output = call.out<T>();
      call.team().for_ranges(count, 3, [&](int64_t begin, int64_t end) {
        walk.run(call, begin, end, [=](int64_t i, int64_t from) { output[i] = input[from]; });
      });
    };
  });
}

/// Combines `count` blocks of updates into the blocks of the data that `targets` names.
using Update = void (*)(const void* updates, void* data, const int64_t* targets, int64_t count,
                        int64_t block);

struct Later {
  template <class T>
  const T& operator()(const T&, const T& update) const {
    return update;
  }
};

template <class T, class F>
void update_blocks(const void* updates, void* data, const int64_t* targets, int64_t count,
                   int64_t block) {
  const auto* x = static_cast<const T*>(updates);
  auto* y = static_cast<T*>(data);
  int64_t i = 0;
  for (; i < count && block == 1; ++i) y[targets[i]] = F()(y[targets[i]], x[i]);
  for (; i < count; ++i) {
    T* target = y + targets[i] * block;
    std::transform(target, target + block, x + i * block, target, F());
  }
}

template <class F>
Update combining(DType dtype) {
  return visit_number_or_bool(dtype, []<class T>() -> Update { return update_blocks<T, F>; });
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
      return visit_storage(s.dtype(), []<class T>() -> Update { return update_blocks<T, Later>; });
  }
}

/// Writes the targets of the updates from `begin` to `end`.
using FindTargets = std::function<void(const Call&, int64_t begin, int64_t end, int64_t* targets)>;

/// Updates go in order on one thread, since several may hit one place.
Launch scatter_blocks(Setup& s, int64_t count, int64_t block, FindTargets find_targets) {
  s.allow_in_place(0);
  return [=, update = update_of(s), dtype = s.dtype(), size = s.size(),
          find_targets = std::move(find_targets)](const Call& call) {
    constexpr int64_t kBatch = 1024;
    std::array<int64_t, kBatch> targets;
    // The data may be a variable, which a bad index must not leave half written.
    for (int64_t i = 0; i < count && call.in(0) == call.out(); i += kBatch)
      find_targets(call, i, std::min(i + kBatch, count), targets.data());
    copy_elements(dtype, call.in(0), call.out(), size);
    for (int64_t i = 0; i < count; i += kBatch) {
      find_targets(call, i, std::min(i + kBatch, count), targets.data());
      update(call.in(2) + i * block * size_of(dtype), call.out(), targets.data(),
             std::min(kBatch, count - i), block);
    }
  };
}

Launch scatter_elements(Setup& s) {
  return scatter_blocks(
      s, s.size(1), 1,
      [walk = ElementWalk(s)](const Call& call, int64_t begin, int64_t end, int64_t* targets) {
        walk.run(call, begin, end, [=](int64_t i, int64_t target) { targets[i - begin] = target; });
      });
}

Launch scatter_nd(Setup& s) {
  const Tuples tuples(s, 0);
  return scatter_blocks(s, tuples.per_batch, tuples.block,
                        [tuples, wide = has_wide_indices(s)](const Call& call, int64_t begin,
                                                             int64_t end, int64_t* targets) {
                          for (const Indices indices(call, wide); begin < end; ++begin)
                            *targets++ = tuples(indices, 0, begin);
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
