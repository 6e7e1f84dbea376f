#include "generation/caches.h"

#include <algorithm>
#include <cstring>

namespace onward::generation {
namespace {

/// Each new capacity takes new plans, so it is not worth growing by less.
constexpr int64_t kCapacityStep = 64;

Tensor zeros(DType dtype, Shape shape) {
  require(dtype != DType::kString, "expected a cache of numbers, got one of strings");
  Tensor tensor(dtype, std::move(shape));
  std::fill_n(tensor.bytes(), tensor.byte_size(), std::byte{0});
  return tensor;
}

/// A host tensor's bytes as [outer, rows, lines, places, inner].
struct Rows {
  Rows(const Tensor& tensor, const Cache& cache, int64_t rows)
      : data(tensor.bytes()),
        count(rows),
        outer(product(tensor.shape(), 0, cache.batch_axis)),
        lines(cache.time_axis >= 0 ? product(tensor.shape(), 1, cache.time_axis) : 1),
        places(cache.time_axis >= 0 ? tensor.shape()[cache.time_axis] : 1),
        inner(static_cast<int64_t>(tensor.byte_size()) /
              std::max<int64_t>(outer * rows * lines * places, 1)) {
    require(tensor.rank() > cache.batch_axis && tensor.shape()[cache.batch_axis] % rows == 0,
            "expected '{}' to have {} rows, got shape {}", cache.name, rows, tensor.shape());
  }

  std::byte* at(int64_t line, int64_t row, int64_t place) const {
    return data + (((line / lines * count + row) * lines + line % lines) * places + place) * inner;
  }

  /// Places `begin` to `end` of a row.
  void copy(int64_t from, const Rows& target, int64_t to, int64_t begin, int64_t end) const {
    for (int64_t line = 0; line < outer * lines && end > begin && inner > 0; ++line)
      std::memcpy(target.at(line, to, begin), at(line, from, begin), (end - begin) * inner);
  }

  std::byte* data;
  int64_t count;
  int64_t outer;
  int64_t lines;
  int64_t places;
  int64_t inner;
};

}  // namespace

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
    state_.set(cache.name, zeros(cache.dtype, std::move(shape)));
  }
  rows_ = rows;
  capacity_ = 0;
}

void Caches::reserve(int64_t length) {
  if (length <= capacity_) return;
  const int64_t capacity = round_up(std::max(length + 1, capacity_ + capacity_ / 2), kCapacityStep);
  for (const Cache& cache : layout_->caches) {
    if (cache.time_axis < 0) continue;
    const Tensor old = state_.get(cache.name).on_host();
    Shape shape = old.shape();
    shape[cache.time_axis] = capacity;
    // Not every kernel skips the spare places, and some would make something of a NaN there.
    const Tensor larger = zeros(cache.dtype, std::move(shape));
    const Rows source(old, cache, rows_);
    for (int64_t row = 0; row < rows_; ++row)
      source.copy(row, {larger, cache, rows_}, row, 0, std::min(source.places, capacity_));
    state_.set(cache.name, larger);
  }
  capacity_ = capacity;
}

void Caches::gather_rows(const Ints& rows) {
  std::vector<Cache> all = layout_->caches;
  for (const Variable& memory : layout_->memories) all.push_back({memory.name});
  State gathered;
  for (const Cache& cache : all) {
    const Tensor old = state_.get(cache.name).on_host();
    const Rows source(old, cache, rows_);
    Shape shape = old.shape();
    shape[cache.batch_axis] = shape[cache.batch_axis] / rows_ * std::ssize(rows);
    const Tensor tensor(old.dtype(), std::move(shape));
    for (int64_t row = 0; row < std::ssize(rows); ++row)
      source.copy(rows[row], {tensor, cache, std::ssize(rows)}, row, 0, source.places);
    gathered.set(cache.name, tensor);
  }
  state_ = std::move(gathered);
  rows_ = std::ssize(rows);
}

void Caches::copy_row(int64_t from, int64_t to, int64_t begin, int64_t end) {
  for (const Cache& cache : layout_->caches) {
    const Tensor tensor = state_.get(cache.name).on_host();
    const Rows rows(tensor, cache, rows_);
    cache.time_axis >= 0 ? rows.copy(from, rows, to, begin, end) : rows.copy(from, rows, to, 0, 1);
    state_.set(cache.name, tensor);
  }
}

}  // namespace onward::generation
