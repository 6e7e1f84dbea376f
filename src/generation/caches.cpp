#include "generation/caches.h"

#include <algorithm>

namespace onward::generation {
namespace {

/// Each new capacity takes new plans, so it is not worth growing by less.
constexpr int64_t kCapacityStep = 64;

/// Rows sees a tensor's bytes as [outer, rows, lines, slots, inner].
struct Rows {
  Rows(const Tensor& tensor, const Cache& cache, int64_t rows)
      : start(tensor.address()),
        count(rows),
        outer(product(tensor.shape(), 0, cache.batch_axis)),
        lines(cache.time_axis >= 0 ? product(tensor.shape(), 1, cache.time_axis) : 1),
        slots(cache.time_axis >= 0 ? tensor.shape()[cache.time_axis] : 1),
        inner(static_cast<int64_t>(tensor.byte_size()) /
              std::max<int64_t>(outer * rows * lines * slots, 1)) {
    require(tensor.rank() > cache.batch_axis && tensor.shape()[cache.batch_axis] % rows == 0,
            "expected '{}' to have {} rows, got shape {}", cache.name, rows, tensor.shape());
  }

  Lines at(int64_t block, int64_t row, int64_t slot) const {
    return {start + ((block * count + row) * lines * slots + slot) * inner,
            static_cast<size_t>(slots * inner)};
  }

  /// Slots `begin` to `end` of a row.
  void copy(Stream& stream, int64_t from, const Rows& target, int64_t to, int64_t begin,
            int64_t end) const {
    for (int64_t block = 0; block < outer && end > begin; ++block)
      stream.copy(target.at(block, to, begin), at(block, from, begin), (end - begin) * inner,
                  lines);
  }

  Address start;
  int64_t count;
  int64_t outer;
  int64_t lines;
  int64_t slots;
  int64_t inner;
};

}  // namespace

Tensor Caches::allocate(Device& device, DType dtype, Shape shape) const {
  require(dtype != DType::kString, "expected a cache of numbers, got one of strings");
  // A device's limit applies to its arena. On the host, what was outgrown is best freed at once.
  if (&device == host_device().get()) return {dtype, std::move(shape)};
  return environment_->arena_on(device)->tensor(dtype, std::move(shape), Arena::Fit::kExact);
}

bool Caches::can_rewind() const {
  return !layout_->caches.empty() && std::ranges::all_of(layout_->caches, [](const Cache& cache) {
    return cache.time_axis >= 0;
  });
}

size_t Caches::bytes() const {
  size_t total = 0;
  for (const Cache& cache : layout_->caches)
    total += rows_ > 0 ? state_.get(cache.name).byte_size() : 0;
  return total;
}

void Caches::clear(int64_t rows) {
  for (const Cache& cache : layout_->caches) {
    Shape shape = cache.shape;
    shape[cache.batch_axis] *= rows;
    const Tensor zeros = allocate(*host_device(), cache.dtype, std::move(shape));
    std::fill_n(zeros.bytes(), zeros.byte_size(), std::byte{0});
    state_.set(cache.name, zeros);
  }
  rows_ = rows;
  capacity_ = 0;
}

void Caches::reserve(int64_t length) {
  if (length <= capacity_) return;
  const int64_t capacity = round_up(std::max(length + 1, capacity_ + capacity_ / 2), kCapacityStep);
  for (const Cache& cache : layout_->caches) {
    if (cache.time_axis < 0) continue;
    const Tensor& old = state_.get(cache.name);
    Shape shape = old.shape();
    shape[cache.time_axis] = capacity;
    const Tensor larger = allocate(old.device(), cache.dtype, std::move(shape));
    const auto stream = old.device().create_stream();
    // Not every kernel skips the spare slots, and some would make something of a NaN there.
    stream->clear(larger.address(), larger.byte_size());
    const Rows source(old, cache, rows_);
    for (int64_t row = 0; row < rows_; ++row)
      source.copy(*stream, row, {larger, cache, rows_}, row, 0, std::min(source.slots, capacity_));
    stream->synchronize();
    state_.set(cache.name, larger);
  }
  capacity_ = capacity;
}

void Caches::gather_rows(const Ints& rows) {
  std::vector<Cache> all = layout_->caches;
  for (const Variable& memory : layout_->memories) all.push_back({memory.name});
  State gathered;
  for (const Cache& cache : all) {
    const Tensor& old = state_.get(cache.name);
    const Rows source(old, cache, rows_);
    Shape shape = old.shape();
    shape[cache.batch_axis] = shape[cache.batch_axis] / rows_ * std::ssize(rows);
    const Tensor tensor = allocate(old.device(), old.dtype(), std::move(shape));
    const auto stream = old.device().create_stream();
    for (int64_t row = 0; row < std::ssize(rows); ++row)
      source.copy(*stream, rows[row], {tensor, cache, std::ssize(rows)}, row, 0, source.slots);
    stream->synchronize();
    gathered.set(cache.name, tensor);
  }
  state_ = std::move(gathered);
  rows_ = std::ssize(rows);
}

void Caches::copy_row(int64_t from, int64_t to, int64_t begin, int64_t end) {
  Run run(*environment_, {});
  for (const Cache& cache : layout_->caches) {
    const Tensor& tensor = state_.get(cache.name);
    const Rows rows(tensor, cache, rows_);
    const bool has_time = cache.time_axis >= 0;
    rows.copy(run.stream(tensor.device()), from, rows, to, has_time ? begin : 0,
              has_time ? end : 1);
  }
  run.synchronize();
}

}  // namespace onward::generation
