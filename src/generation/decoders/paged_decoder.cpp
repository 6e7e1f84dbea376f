#include "generation/decoders/paged_decoder.h"

#include "generation/decoders/ragged_step.h"
#include "ops/attention/paged_attention.h"

namespace onward::generation {
namespace {

class PagedCursor final : public Cursor {
 public:
  PagedCursor(const LanguageModel& model, PagedCache& cache) : model_(&model), cache_(&cache) {}
  PagedCursor(const PagedCursor&) = delete;
  PagedCursor& operator=(const PagedCursor&) = delete;
  ~PagedCursor() override { release(); }

  void aim(Query query) override {
    query_ = std::move(query);
    const bool is_long = model_->is_long(length());
    if (!rows_.empty() && rows_[0].is_long != is_long) release();
    std::vector<PagedSequence> rows;
    for (int64_t i = 0; i < std::ssize(query_.rows); ++i) {
      const auto [row, common] = find_ancestor(
          unscored(i), i, std::ssize(rows_), [&](int64_t k) -> Tokens { return rows_[k].tokens; });
      rows.push_back(common > 0 ? cache_->fork(rows_[row], common)
                                : PagedSequence{is_long, query_.adapter});
    }
    for (PagedSequence& row : rows_) cache_->release(row, false);
    rows_ = std::move(rows);
    scheduled_.clear();
    gathered_.reset();
  }

  bool reserve() override {
    for (reserved_ = 0; reserved_ < std::ssize(rows_);) {
      PagedSequence& row = rows_[reserved_++];
      if (row.length() == length()) continue;
      cache_->adopt(row, unscored(reserved_ - 1));
      if (!cache_->reserve(row, length())) return false;
      // The later rows wait for the blocks that they can share with this one.
      if (first_scored() - row.length() >= ops::kBlockSlots) break;
    }
    return true;
  }

  int64_t missing() const override { return length() - rows_[reserved_ - 1].length(); }

  int64_t schedule(int64_t budget) override {
    scheduled_.clear();
    int64_t total = 0;
    for (int64_t i = 0; i < reserved_; ++i) {
      int64_t count = std::min(length() - rows_[i].length(), std::max<int64_t>(budget - total, 1));
      if (query_.chunk > 0) count = std::min(count, query_.chunk);
      // A step ends with the prompt's last whole block, so that there is a snapshot of the state
      // there.
      const int64_t whole = first_scored() / ops::kBlockSlots * ops::kBlockSlots;
      if (cache_->has_states() && rows_[i].length() < whole)
        count = std::min(count, whole - rows_[i].length());
      total += scheduled_.emplace_back(count);
    }
    return total;
  }

  void release() override {
    for (PagedSequence& row : rows_) cache_->release(row, true);
    scheduled_.clear();
  }

  bool holds_cache() const override {
    return std::ranges::any_of(
        rows_, [](const auto& row) { return !row.blocks.empty() || row.next_state >= 0; });
  }

  size_t cache_bytes() const override {
    Ints blocks;
    for (const PagedSequence& row : rows_)
      blocks.insert(blocks.end(), row.blocks.begin(), row.blocks.end());
    std::ranges::sort(blocks);
    return (std::unique(blocks.begin(), blocks.end()) - blocks.begin()) * cache_->block_bytes() +
           (blocks.empty() ? 0 : rows_.size() * cache_->state_bytes());
  }

  bool is_scheduled(bool is_long) const {
    return !scheduled_.empty() && rows_[0].is_long == is_long;
  }

  void add_to(RaggedStep& step) const {
    for (size_t i = 0; i < scheduled_.size(); ++i) {
      const std::span draws(query_.draws);
      if (scheduled_[i] > 0) {
        step.add(rows_[i], scheduled_tokens(i), first_scored(),
                 draws.empty() ? draws : draws.subspan(i * query_.count));
      }
    }
  }

  /// Records the step. `next` counts the step's logits that other cursors have taken.
  void advance(const std::vector<Datum>& outputs, int64_t& next) {
    const Tensor logits = query_.draws.empty()
                              ? outputs[0].tensor()
                              : outputs[1].tensor().reshaped({outputs[1].tensor().size(), 1});
    const Shape shape = {std::ssize(rows_), query_.count, logits.shape().back()};
    const auto scored_in = [&](size_t i) {
      return std::clamp<int64_t>(rows_[i].length() + scheduled_[i] - first_scored(), 0,
                                 scheduled_[i]);
    };
    int64_t scored = 0;
    for (size_t i = 0; i < scheduled_.size(); ++i) scored += scored_in(i);
    const bool is_whole = scored == shape[0] * shape[1];
    if (is_whole) gathered_ = logits.part(next * shape[2], shape);
    if (scored > 0 && !gathered_) gathered_.emplace(logits.dtype(), shape);
    for (size_t i = 0; i < scheduled_.size(); ++i) {
      const int64_t count = scored_in(i);
      if (count > 0 && !is_whole && gathered_) {
        const int64_t first = std::max<int64_t>(rows_[i].length() - first_scored(), 0);
        gathered_->part((static_cast<int64_t>(i) * shape[1] + first) * shape[2], {count, shape[2]})
            .copy_from(logits.part(next * shape[2], {count, shape[2]}));
      }
      next += count;
      computed += scheduled_[i];
      cache_->append(rows_[i], scheduled_tokens(i));
    }
    scheduled_.clear();
    if (std::ranges::all_of(rows_, [&](const auto& row) { return row.length() == length(); }))
      answer = std::exchange(gathered_, std::nullopt);
  }

 private:
  int64_t length() const { return std::ssize(query_.rows[0]); }
  int64_t first_scored() const { return length() - query_.count; }
  /// Returns the tokens of a row that the cache can answer for.
  Tokens unscored(int64_t row) const { return Tokens(query_.rows[row]).first(first_scored()); }
  Tokens scheduled_tokens(size_t row) const {
    return Tokens(query_.rows[row]).subspan(rows_[row].length(), scheduled_[row]);
  }

  const LanguageModel* model_;
  PagedCache* cache_;
  Query query_;
  std::vector<PagedSequence> rows_;
  /// This many of the rows have all the blocks that they need.
  int64_t reserved_ = 0;
  /// Counts each row's tokens in the next step.
  Ints scheduled_;
  /// Holds the logits so far, while they come from several steps.
  std::optional<Tensor> gathered_;
};

class PagedDecoder final : public Decoder {
 public:
  explicit PagedDecoder(const LanguageModel& model) : model_(&model), cache_(model) {}

  std::unique_ptr<Cursor> open() override { return std::make_unique<PagedCursor>(*model_, cache_); }

  void run(std::span<Cursor* const> cursors, const RunOptions& options) override {
    for (const bool is_long : {false, true}) {
      std::vector<PagedCursor*> alike;
      for (Cursor* cursor : cursors) {
        auto* own = static_cast<PagedCursor*>(cursor);
        if (!own->is_scheduled(is_long)) continue;
        if (!alike.empty() && would_be_too_large(alike, *own))
          step(std::exchange(alike, {}), is_long, options);
        alike.push_back(own);
      }
      if (!alike.empty()) step(alike, is_long, options);
    }
  }

  int64_t longest_sequence() const override { return cache_.most_blocks() * ops::kBlockSlots; }
  bool can_speculate() const override { return !cache_.has_states(); }
  CacheUsage usage() const override { return cache_.usage(); }

 private:
  /// A step that gathers its cache is split, so that a model of 32 heads needs about 256 MiB for
  /// it.
  bool would_be_too_large(const std::vector<PagedCursor*>& cursors, const PagedCursor& next) const {
    constexpr int64_t kMostGathered = 1 << 21;
    if (!model_->layout().gathers_cache) return false;
    RaggedStep step;
    for (const PagedCursor* cursor : cursors) cursor->add_to(step);
    next.add_to(step);
    return step.gathered_size() > kMostGathered;
  }

  void step(const std::vector<PagedCursor*>& cursors, bool is_long, RunOptions options) {
    RaggedStep step;
    for (const PagedCursor* cursor : cursors) cursor->add_to(step);
    if (model_->layout().is_replayed) step.pad();
    if (model_->layout().chooses_tokens && !step.needs_logits())
      options.output_devices = {nullptr, host_device()};
    Feeds feeds(model_->step());
    step.feed(feeds);
    feeds.add_context(model_->config(), is_long);
    const std::vector<Datum> outputs = feeds.run(options, &cache_.state());
    const Tensor& logits = outputs[0].tensor();
    require(
        logits.shape()[0] == step.logit_count() && logits.shape()[1] == 1 && logits.shape()[2] > 0,
        "expected logits for {} rows of one token, got shape {}", step.logit_count(),
        logits.shape());
    int64_t next = 0;
    for (PagedCursor* cursor : cursors) cursor->advance(outputs, next);
  }

  const LanguageModel* model_;
  PagedCache cache_;
};

}  // namespace

std::unique_ptr<Decoder> make_paged_decoder(const LanguageModel& model) {
  return std::make_unique<PagedDecoder>(model);
}

}  // namespace onward::generation
