#include "generation/decoders/contiguous_decoder.h"

#include <cmath>
#include <list>

#include "generation/decoders/contiguous_batch.h"

namespace onward::generation {
namespace {

/// This bounds the activations' memory, and makes reading the weights a small part of a step.
constexpr int64_t kContiguousChunk = 512;
/// The caches of this many finished requests are kept, if they fit.
constexpr size_t kIdleBatches = 8;

/// BatchStore owns the batches, and keeps all their caches within the limit.
class BatchStore {
 public:
  using Handle = std::list<ContiguousBatch>::iterator;

  explicit BatchStore(const LanguageModel& model)
      : model_(&model),
        limit_(cache_limit(model.config())),
        token_bytes_(RowCaches::token_bytes(model.layout())) {}

  int64_t longest_sequence() const { return token_bytes_ > 0 ? limit_ / token_bytes_ : INT64_MAX; }

  CacheUsage usage() const { return {bytes_of(live_), bytes_of(live_) + bytes_of(idle_), limit_}; }

  /// An idle batch is taken over only if most of it is of use, since the rest of it is lost.
  Handle take(const Query& query) {
    const auto worth = [&](const ContiguousBatch& batch) {
      const int64_t reusable = batch.count_reusable(query);
      return 2 * reusable >= batch.length() ? reusable : 0;
    };
    const auto best = std::ranges::max_element(idle_, {}, worth);
    if (best == idle_.end() || worth(*best) == 0) return live_.emplace(live_.end(), *model_);
    live_.splice(live_.end(), idle_, best);
    return best;
  }

  void give_back(Handle batch) {
    // What an encoder's input has made is seldom asked for again.
    if (batch->rows() != 1 || batch->length() == 0 || model_->encoder() != nullptr) {
      live_.erase(batch);
      return;
    }
    const int64_t retained = least_retention(token_bytes_) + 2 * bytes_of(live_);
    idle_.splice(idle_.end(), live_, batch);
    while (idle_.size() > kIdleBatches || bytes_of(idle_) > retained) idle_.pop_front();
  }

  /// Returns the capacity that the batch may have for a query, or 0 if too little is left.
  int64_t find_room(const ContiguousBatch& batch, const Query& query) {
    const int64_t length = std::ssize(query.rows[0]);
    const int64_t slot_bytes = std::ssize(query.rows) * token_bytes_;
    const int64_t wanted = batch.caches().capacity_for(length);
    if (slot_bytes == 0) return wanted;
    const int64_t room = limit_ - bytes_of(live_) + static_cast<int64_t>(batch.caches().bytes());
    const int64_t capacity = std::min(wanted, room / slot_bytes);
    if (capacity < length) return 0;
    while (bytes_of(idle_) + capacity * slot_bytes > room) idle_.pop_front();
    return capacity;
  }

 private:
  static int64_t bytes_of(const std::list<ContiguousBatch>& batches) {
    size_t total = 0;
    for (const ContiguousBatch& batch : batches) total += batch.caches().bytes();
    return static_cast<int64_t>(total);
  }

  const LanguageModel* model_;
  int64_t limit_;
  int64_t token_bytes_;
  std::list<ContiguousBatch> live_;
  /// The batch that has been idle longest comes first.
  std::list<ContiguousBatch> idle_;
};

class ContiguousCursor final : public Cursor {
 public:
  /// A step takes at most `most` tokens of a row, or all that are missing if that is 0.
  ContiguousCursor(BatchStore& store, int64_t most) : store_(&store), most_(most) {}
  ContiguousCursor(const ContiguousCursor&) = delete;
  ContiguousCursor& operator=(const ContiguousCursor&) = delete;
  ~ContiguousCursor() override { release(); }

  void aim(Query query) override {
    query_ = std::move(query);
    is_matched_ = false;
    end_ = 0;
  }

  bool reserve() override {
    if (is_matched_) return true;
    if (!holds_cache_) batch_ = store_->take(query_);
    holds_cache_ = true;
    const int64_t capacity = store_->find_room(*batch_, query_);
    if (capacity == 0) return false;
    // More rows may not fit with all the spare slots that fewer had.
    if (capacity < batch_->caches().capacity()) batch_->forget();
    batch_->match(query_);
    batch_->caches().reserve(capacity);
    is_matched_ = true;
    return true;
  }

  int64_t missing() const override { return length() - batch_->length(); }

  /// These kernels round by the size of a step. So steps end at places that depend on the request
  /// alone, and one that is computed again after preemption gets the same bits.
  int64_t schedule(int64_t) override {
    const int64_t start = batch_->length();
    const int64_t chunk = std::min(query_.chunk > 0 ? query_.chunk : kContiguousChunk, most_);
    end_ = most_ == 0 ? length()
           : start >= query_.prompt_length
               ? start + 1
               : std::min({round_up(start + 1, chunk), query_.prompt_length, length()});
    return (end_ - start) * batch_->rows();
  }

  void release() override {
    if (std::exchange(holds_cache_, false)) store_->give_back(batch_);
    is_matched_ = false;
    end_ = 0;
  }

  bool holds_cache() const override { return holds_cache_; }
  size_t cache_bytes() const override { return holds_cache_ ? batch_->caches().bytes() : 0; }

  void run(const RunOptions& options) {
    if (end_ == 0) return;
    const int64_t start = batch_->length();
    const Tensor logits = batch_->advance(query_, end_, options);
    computed += (end_ - start) * batch_->rows() + (start == 0 ? std::ssize(query_.source) : 0);
    gather(logits, std::exchange(end_, 0));
  }

 private:
  int64_t length() const { return std::ssize(query_.rows[0]); }

  /// Takes the logits of a step that has ended at `end`.
  void gather(const Tensor& logits, int64_t end) {
    const int64_t rows = logits.shape()[0];
    const int64_t scored = logits.shape()[1];
    const int64_t width = logits.shape()[2];
    if (scored == 0) return;
    const int64_t first = end - scored - (length() - query_.count);
    if (first == 0)
      gathered_ =
          scored == query_.count ? logits : Tensor(DType::kFloat32, {rows, query_.count, width});
    for (int64_t row = 0; row < rows && scored < query_.count; ++row) {
      std::copy_n(logits.data<float>() + row * scored * width, scored * width,
                  gathered_.data<float>() + (row * query_.count + first) * width);
    }
    if (end == length()) answer = std::exchange(gathered_, Tensor());
  }

  BatchStore* store_;
  int64_t most_;
  Query query_;
  BatchStore::Handle batch_ = {};
  bool holds_cache_ = false;
  bool is_matched_ = false;
  /// The next step ends here, unless this is 0.
  int64_t end_ = 0;
  Tensor gathered_;
};

/// An export for single tokens may fail on more, or silently let tokens see later ones. Only trying
/// tells.
bool takes_several_tokens(const LanguageModel& model) {
  Query query = {{{1, 7, 3, 11, 5}}};
  for (int64_t& token : query.rows[0]) token %= model.vocabulary_size();
  const auto logits_by = [&](const Ints& ends) {
    ContiguousBatch batch(model);
    batch.match(query);
    batch.caches().reserve(ends.back());
    Tensor logits;
    for (const int64_t end : ends) logits = batch.advance(query, end, {});
    return logits.to_doubles();
  };
  const std::vector<double> expected = logits_by({1, 2, 3, 4, 5});
  try {
    const std::vector<double> actual = logits_by({2, 5});
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      error += std::abs(actual.at(i) - expected[i]);
      size += std::abs(expected[i]);
    }
    return error <= 1e-4 * size;
  } catch (const Error&) {
    return false;
  }
}

/// Returns the most tokens of a row that a step can take, or 0 if it must take the whole sequence.
int64_t longest_step(const LanguageModel& model) {
  if (model.layout().caches.empty()) return 0;
  if (model.encoder() != nullptr && model.config().family == nullptr) return 1;
  if (!model.layout().may_take_one_token || takes_several_tokens(model)) return INT32_MAX;
  model.step().environment().logger().write(
      Severity::kWarning,
      "the decoder '{}' takes one token at a time, so long prompts are slow; a newer export would "
      "mend that",
      model.config().files.decoder);
  return 1;
}

class ContiguousDecoder final : public Decoder {
 public:
  explicit ContiguousDecoder(const LanguageModel& model)
      : store_(model), longest_step_(longest_step(model)) {}

  std::unique_ptr<Cursor> open() override {
    return std::make_unique<ContiguousCursor>(store_, longest_step_);
  }

  void run(std::span<Cursor* const> cursors, const RunOptions& options) override {
    for (Cursor* cursor : cursors) static_cast<ContiguousCursor*>(cursor)->run(options);
  }

  int64_t longest_sequence() const override { return store_.longest_sequence(); }
  bool can_speculate() const override { return false; }
  CacheUsage usage() const override { return store_.usage(); }

 private:
  BatchStore store_;
  int64_t longest_step_;
};

}  // namespace

std::unique_ptr<Decoder> make_contiguous_decoder(const LanguageModel& model) {
  return std::make_unique<ContiguousDecoder>(model);
}

}  // namespace onward::generation
