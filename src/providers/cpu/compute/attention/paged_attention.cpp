#include "providers/cpu/compute/attention/paged_attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/local_array.h"
#include "base/shape.h"

namespace onward::cpu {
namespace {

/// With this many queries, reading a block takes a small part of the time that using it does.
constexpr int64_t kUnitQueries = 48;
/// The states of this many queries and partitions are stored for each thread. That is far more
/// tasks than it takes to share the work evenly.
constexpr int64_t kStoredStates = 4096;

}  // namespace

/// A Unit is some tokens of one span, with the heads of queries that share one head of keys.
struct PagedAttention::Unit : ops::TokenSpan {
  const int64_t* table;
  int64_t key_head;
  /// Its queries see these keys, all taken together.
  simd::KeyRange keys;
  /// Holds the state of each partition if those are tasks of their own, and is null otherwise.
  float* stored;
  bool is_last = false;

  int64_t first_partition() const { return keys.begin / simd::kPartitionKeys; }
  int64_t partitions() const {
    return ceil_div(keys.end, simd::kPartitionKeys) - first_partition();
  }
};

/// A Workspace is one thread's scratch memory.
struct PagedAttention::Workspace {
  Workspace(const PagedAttention& a, float* start)
      : scores(start),
        queries(scores + a.unit_tokens_ * a.group_ * simd::kScoreStride),
        partial(queries + a.unit_tokens_ * a.group_ * a.state_stride_),
        merged(partial + a.unit_tokens_ * a.group_ * a.state_stride_) {}

  float* scores;
  float* queries;
  float* partial;
  float* merged;
};

PagedAttention::PagedAttention(const simd::Kernels& simd, const PagedShape& shape, int threads)
    : simd_(&simd),
      shape_(shape),
      threads_(threads),
      group_(shape.heads / shape.key_heads),
      unit_tokens_(std::clamp<int64_t>(kUnitQueries / group_, 1, shape.tokens)),
      state_stride_(simd::softmax_state_stride(shape.depth)),
      thread_floats_(unit_tokens_ * group_ * (simd::kScoreStride + 3 * state_stride_)) {
  const int64_t states =
      shape.tokens * shape.heads * ceil_div(shape.table_width, simd::kPartitionBlocks);
  stored_floats_ = threads > 1 ? std::min(states, kStoredStates * threads) * state_stride_ : 0;
}

size_t PagedAttention::scratch_bytes() const {
  return (threads_ * thread_floats_ + stored_floats_) * sizeof(float);
}

std::vector<PagedAttention::Unit> PagedAttention::list_units(const PagedOperands& all,
                                                             float* stored_states) const {
  std::vector<Unit> units;
  int64_t used = 0;
  for (int64_t i = 0; i < shape_.spans; ++i) {
    const ops::TokenSpan& span = all.spans[i];
    for (int64_t head = 0; head < shape_.key_heads; ++head) {
      for (int64_t token = 0; token < span.count; token += unit_tokens_) {
        const int64_t count = std::min(unit_tokens_, span.count - token);
        const int64_t position = span.position + token;
        Unit& unit = units.emplace_back(
            Unit{{span.first + token, count, position},
                 all.tables + i * shape_.table_width,
                 head,
                 {std::max<int64_t>(position + 1 - shape_.window, 0), position + count},
                 nullptr});
        const int64_t floats = unit.partitions() * count * group_ * state_stride_;
        if (span.count > unit_tokens_ || unit.partitions() == 1 || used + floats > stored_floats_)
          continue;
        unit.stored = stored_states + used;
        used += floats;
      }
    }
  }
  units.back().is_last = true;
  return units;
}

void PagedAttention::run(Team& team, const PagedOperands& operands, float* scratch) const {
  const std::vector<Unit> units = list_units(operands, scratch + threads_ * thread_floats_);
  std::vector<std::pair<const Unit*, int64_t>> tasks;
  std::vector<const Unit*> split;
  double cycles = 0;
  for (const Unit& unit : units) {
    for (int64_t i = 0; i < (unit.stored != nullptr ? unit.partitions() : 1); ++i)
      tasks.emplace_back(&unit, i);
    if (unit.stored != nullptr) split.push_back(&unit);
    // A few queries wait for memory as long as six would compute.
    const int64_t queries = std::max<int64_t>(unit.count * group_, 6);
    cycles += static_cast<double>((unit.keys.end - unit.keys.begin) * queries * shape_.depth) /
              static_cast<double>(simd_->lanes);
  }
  const auto stored_state = [&](const Unit& unit, int64_t i) {
    return unit.stored + i * unit.count * group_ * state_stride_;
  };

  team.for_each(std::ssize(tasks), cycles, [&](int64_t task, int member) {
    const Unit& unit = *tasks[task].first;
    const Workspace w(*this, scratch + member * thread_floats_);
    gather_queries(unit, operands, w);
    if (const int64_t i = tasks[task].second; unit.stored != nullptr)
      return attend(unit, i, operands, w, stored_state(unit, i));
    merge(unit, operands, w, [&](int64_t i) -> const float* {
      attend(unit, i, operands, w, w.partial);
      return w.partial;
    });
  });
  const auto merged_floats = static_cast<double>(tasks.size() * group_ * state_stride_);
  team.for_each(std::ssize(split), merged_floats / 2, [&](int64_t task, int member) {
    merge(*split[task], operands, {*this, scratch + member * thread_floats_},
          [&](int64_t i) -> const float* { return stored_state(*split[task], i); });
  });
}

void PagedAttention::gather_queries(const Unit& unit, const PagedOperands& all,
                                    const Workspace& w) const {
  const int64_t floats = group_ * shape_.depth;
  for (int64_t i = 0; i < unit.count; ++i) {
    std::copy_n(all.q + ((unit.first + i) * shape_.key_heads + unit.key_head) * floats, floats,
                w.queries + i * floats);
  }
}

/// `partition` counts from the unit's first.
void PagedAttention::attend(const Unit& unit, int64_t partition, const PagedOperands& all,
                            const Workspace& w, float* state) const {
  using ops::kBlockSlots;
  const int64_t start = (unit.first_partition() + partition) * simd::kPartitionBlocks;
  const int64_t last = (unit.keys.end - 1) / kBlockSlots;
  const int64_t first = std::max(start, unit.keys.begin / kBlockSlots);
  const int64_t count = std::min(start + simd::kPartitionBlocks, last + 1) - first;
  const int64_t bytes =
      kBlockSlots * shape_.depth * (shape_.type == simd::FloatType::kFloat32 ? 4 : 2);
  const auto block_of = [&](const Unit& own, const std::byte* pool, int64_t index) {
    const int64_t block = own.table[std::min(index, (own.keys.end - 1) / kBlockSlots)];
    return pool + (block * shape_.key_heads + own.key_head) * bytes;
  };
  std::array<const void*, 2 * (simd::kPartitionBlocks + simd::kPrefetchedBlocks)> blocks;
  for (int64_t i = 0; i < count; ++i) {
    blocks[i] = block_of(unit, all.keys, first + i);
    blocks[count + i] = block_of(unit, all.values, first + i);
  }
  const Unit& next = first + count <= last || unit.is_last ? unit : (&unit)[1];
  const int64_t following = &next == &unit ? first + count : next.keys.begin / kBlockSlots;
  for (int64_t i = 0; i < 2 * simd::kPrefetchedBlocks; ++i)
    blocks[2 * count + i] = block_of(next, all.keys, following + i);

  const int64_t rows = unit.count * group_;
  LocalArray<simd::KeyRange> visible(rows);
  for (int64_t token = 0; token < unit.count; ++token) {
    const int64_t end = unit.position + token + 1 - first * kBlockSlots;
    std::fill_n(visible.begin() + token * group_, group_,
                simd::KeyRange{std::clamp<int64_t>(end - shape_.window, 0, count * kBlockSlots),
                               std::clamp<int64_t>(end, 0, count * kBlockSlots)});
  }
  simd_->attend_partition({shape_.type, shape_.depth, rows, w.queries, visible.begin(), count,
                           blocks.data(), shape_.scale, shape_.softcap, w.scores, state});
}

void PagedAttention::merge(const Unit& unit, const PagedOperands& all, const Workspace& w,
                           FunctionRef<const float*(int64_t)> state_of) const {
  const int64_t depth = shape_.depth;
  const int64_t rows = unit.count * group_;
  const auto head_of = [&](int64_t row) { return unit.key_head * group_ + row % group_; };
  std::fill_n(w.merged, rows * state_stride_, 0.0F);
  for (int64_t row = 0; row < rows; ++row) {
    float* own = w.merged + row * state_stride_;
    own[depth] = all.sinks != nullptr ? all.sinks[head_of(row)] : -HUGE_VALF;
    own[depth + 1] = all.sinks != nullptr ? 1 : 0;
  }
  for (int64_t i = 0; i < unit.partitions(); ++i)
    simd_->merge_softmax_states(w.merged, state_of(i), rows, depth);
  for (int64_t row = 0; row < rows; ++row) {
    const float* own = w.merged + row * state_stride_;
    const float factor = 1 / own[depth + 1];
    simd_->binary(simd::Operator::kMul, own, 1, &factor, 0,
                  all.y + ((unit.first + row / group_) * shape_.heads + head_of(row)) * depth,
                  depth);
  }
}

}  // namespace onward::cpu
