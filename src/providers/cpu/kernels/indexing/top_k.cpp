// TopK. As in numpy, NaN sorts above every number. Of equal numbers, the first wins.

#include <algorithm>

#include "providers/cpu/compute/elementwise/sort_keys.h"
#include "providers/cpu/compute/elementwise/strided_copy.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// A Selection finds the best `k` of a line. It gathers candidates, and thins them out whenever
/// there are too many. From then on, few numbers pass the threshold that a candidate must beat.
template <class Key>
class Selection {
 public:
  Selection(const Simd& simd, int64_t k, int64_t length)
      : simd_(&simd), k_(k), entries_(std::min(2 * k + 2 * kChunk, length) + 1) {}

  /// Takes the keys of the positions from `first` on. Position 0 starts a new line.
  void take(const Key* keys, int64_t first, int64_t count) {
    if (first == 0) start_line(keys, count);
    for (int64_t i = 0; i < count; i += kChunk) {
      if (has_threshold_) i = next_chunk(keys, i, count);
      int64_t size = size_;
      Entry* entries = entries_.data();
      const auto [threshold, takes_all] = std::pair(threshold_, !has_threshold_);
      for (int64_t j = i; j < std::min(i + kChunk, count); ++j) {
        entries[size] = Entry{keys[j]} * kPositions + (kPositions - 1 - (first + j));
        size += takes_all || keys[j] > threshold ? 1 : 0;
      }
      size_ = size;
      if (size_ >= 2 * k_ + kChunk / 4) thin_out();
    }
  }

  /// Puts the line's best in order.
  void finish() {
    thin_out();
    if (k_ > kMaxPasses) std::sort(entries_.begin(), entries_.begin() + k_, std::greater());
  }

  int64_t position(int64_t rank) const {
    return static_cast<int64_t>(~entries_[rank] & (kPositions - 1));
  }

 private:
  /// An Entry has a key above a position that counts down, so a larger entry is a better one.
  __extension__ using Entry = std::conditional_t<sizeof(Key) == 4, int64_t, __int128>;
  __extension__ using Distance = std::conditional_t<sizeof(Key) == 4, uint64_t, unsigned __int128>;
  static constexpr Entry kPositions = Entry{1} << 8 * sizeof(Key);
  static constexpr int64_t kChunk = 32;
  /// Up to this `k`, a pass over the candidates for each rank costs less than a sort's mispredicted
  /// branches.
  static constexpr int64_t kMaxPasses = 16;

  /// Each of `k` parts of the line has a largest key, and no key below all of those is wanted.
  void start_line(const Key* keys, int64_t count) {
    size_ = 0;
    has_threshold_ = false;
    if (count < k_ * kChunk) return;
    constexpr Key kLowest = std::numeric_limits<Key>::min();
    const Key bound = run_wide(*simd_, [keys, k = k_, part = count / k_ / kChunk * kChunk] {
      Key least = std::numeric_limits<Key>::max();
      for (const Key* start = keys; start != keys + k * part; start += part) {
        Key largest = kLowest;
        for (int64_t i = 0; i < part; ++i) largest = std::max(largest, start[i]);
        least = std::min(least, largest);
      }
      return least;
    });
    has_threshold_ = bound != kLowest;
    if (has_threshold_) threshold_ = bound - 1;
  }

  /// Skips the whole chunks in which no key passes the threshold.
  int64_t next_chunk(const Key* keys, int64_t start, int64_t count) const {
    return run_wide(*simd_, [=, threshold = threshold_] {
      int64_t i = start;
      for (; i + kChunk <= count; i += kChunk) {
        Key passes = 0;
        _Pragma("GCC unroll 1") for (int64_t j = 0; j < kChunk; ++j) passes |=
            keys[i + j] > threshold ? -1 : 0;
        if (passes != 0) break;
      }
      return i;
    });
  }

  void thin_out() {
    Entry* entries = entries_.data();
    if (k_ > kMaxPasses) {
      std::nth_element(entries, entries + k_ - 1, entries + size_, std::greater());
    } else {
      std::array<Entry, kMaxPasses> best;
      // Each pass finds the entry that is nearest below a bound. Those above it wrap to far away.
      Distance bound = ~Distance{0} >> 1;
      for (int64_t rank = 0; rank < k_; ++rank, --bound) {
        Distance nearest = ~Distance{0};
        for (const Entry entry : std::span(entries, size_))
          nearest = std::min(nearest, bound - static_cast<Distance>(entry));
        best[rank] = static_cast<Entry>(bound -= nearest);
      }
      for (int64_t rank = 0; rank < k_; ++rank) entries[rank] = best[rank];
    }
    size_ = k_;
    threshold_ = static_cast<Key>(entries[k_ - 1] >> 8 * sizeof(Key));
    has_threshold_ = true;
  }

  const Simd* simd_;
  int64_t k_;
  std::vector<Entry> entries_;
  int64_t size_ = 0;
  bool has_threshold_ = false;
  Key threshold_ = 0;
};

template <class Key>
Launch top_k_of(const Setup& s, const Simd& simd, int64_t axis) {
  const int64_t length = s.shape()[axis];
  const int64_t inner = product(s.shape(), axis + 1);
  const int64_t k = s.out_shape()[axis];
  const SortKeys<Key> make_keys(simd, s.dtype(), s.node.flag("largest"), false);
  return [=, &simd, lines = s.size() / length, size = size_of(s.dtype()),
          wants_indices = s.output_count() > 1](const Call& call) {
    call.team().for_ranges(
        lines, static_cast<double>(length + 50 * k), [&](int64_t line, int64_t end) {
          Selection<Key> selection(simd, k, length);
          std::array<Key, 1024> keys;
          // Short lines that follow each other have their keys made together.
          const int64_t together = inner == 1 ? std::max<int64_t>(std::ssize(keys) / length, 1) : 1;
          for (int64_t place = 0; line < end;
               ++line, place = place + 1 < together ? place + 1 : 0) {
            const int64_t column = inner > 1 ? line % inner : 0;
            const int64_t from = (line - column) * length + column;
            for (int64_t i = 0; i < length; i += std::ssize(keys)) {
              const int64_t count = std::min<int64_t>(std::ssize(keys), length - i);
              if (place == 0)
                make_keys(call.in(0), from + i * inner, inner,
                          count * std::min(together, end - line), keys.data());
              selection.take(&keys[place * length], i, count);
            }
            selection.finish();
            for (int64_t i = 0, to = (line - column) * k + column; i < k; ++i, to += inner) {
              copy_rows(call.in(0) + (from + selection.position(i) * inner) * size, 0,
                        call.out() + to * size, 0, size, 1);
              if (wants_indices) call.out<int64_t>(1)[to] = selection.position(i);
            }
          }
        });
  };
}

Launch top_k(Setup& s, const Simd& simd) {
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  return visit_sort_key(s.dtype(), s.shape()[axis],
                        [&]<class Key>() { return top_k_of<Key>(s, simd, axis); });
}

}  // namespace

void add_top_k(KernelTable& table) { table.add("TopK", native_numbers, top_k); }

}  // namespace onward::cpu
