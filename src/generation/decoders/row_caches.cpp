#include "generation/decoders/row_caches.h"

#include <algorithm>

#include "generation/decoders/decoder.h"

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

int64_t RowCaches::token_bytes(const StepLayout& layout) {
  int64_t total = 0;
  for (const Cache& cache : layout.caches) {
    if (cache.time_axis < 0) continue;
    Shape slot = cache.shape;
    slot[cache.time_axis] = 1;
    total += product(slot) * static_cast<int64_t>(size_of(cache.dtype));
  }
  return total;
}

bool RowCaches::can_rewind() const {
  return !layout_->caches.empty() && std::ranges::all_of(layout_->caches, [](const Cache& cache) {
    return cache.time_axis >= 0;
  });
}

size_t RowCaches::bytes() const {
  size_t total = 0;
  for (const Cache& cache : layout_->caches)
    total += rows_ > 0 ? state_.get(cache.name).byte_size() : 0;
  return total;
}

void RowCaches::clear(int64_t rows) {
  for (const Cache& cache : layout_->caches) {
    Shape shape = cache.shape;
    shape[cache.batch_axis] *= rows;
    const Tensor zeros =
        allocate_cache(*environment_, *host_device(), cache.dtype, std::move(shape));
    std::fill_n(zeros.bytes(), zeros.byte_size(), std::byte{0});
    state_.set(cache.name, zeros);
  }
  rows_ = rows;
  capacity_ = 0;
}

int64_t RowCaches::capacity_for(int64_t length) const {
  if (length <= capacity_) return capacity_;
  return round_up(std::max(length + 1, capacity_ + capacity_ / 2), kCapacityStep);
}

void RowCaches::reserve(int64_t capacity) {
  if (capacity <= capacity_) return;
  for (const Cache& cache : layout_->caches) {
    if (cache.time_axis < 0) continue;
    const Tensor& old = state_.get(cache.name);
    Shape shape = old.shape();
    shape[cache.time_axis] = capacity;
    const Tensor larger =
        allocate_cache(*environment_, old.device(), cache.dtype, std::move(shape));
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

void RowCaches::gather_rows(const Ints& rows) {
  std::vector<Cache> all = layout_->caches;
  for (const Variable& memory : layout_->memories) all.push_back({memory.name});
  State gathered;
  for (const Cache& cache : all) {
    const Tensor& old = state_.get(cache.name);
    const Rows source(old, cache, rows_);
    Shape shape = old.shape();
    shape[cache.batch_axis] = shape[cache.batch_axis] / rows_ * std::ssize(rows);
    const Tensor tensor =
        allocate_cache(*environment_, old.device(), old.dtype(), std::move(shape));
    const auto stream = old.device().create_stream();
    for (int64_t row = 0; row < std::ssize(rows); ++row)
      source.copy(*stream, rows[row], {tensor, cache, std::ssize(rows)}, row, 0, source.slots);
    stream->synchronize();
    gathered.set(cache.name, tensor);
  }
  state_ = std::move(gathered);
  rows_ = std::ssize(rows);
}

void RowCaches::copy_row(int64_t from, int64_t to, int64_t begin, int64_t end) {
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
