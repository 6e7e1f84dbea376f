// The rows of one request, each with a contiguous cache, and the runs of the model that fill them.
#pragma once

#include "generation/decoders/decoder.h"
#include "generation/decoders/row_caches.h"

namespace onward::generation {

/// All its rows have one length, so nothing is ever padded.
class ContiguousBatch {
 public:
  explicit ContiguousBatch(const LanguageModel& model)
      : model_(&model), caches_(model.layout(), model.step()) {}

  RowCaches& caches() { return caches_; }
  const RowCaches& caches() const { return caches_; }
  int64_t rows() const { return std::ssize(rows_); }
  int64_t length() const { return rows_.empty() ? 0 : std::ssize(rows_[0]); }

  /// Returns how many tokens of each of the query's rows it could keep.
  int64_t count_reusable(const Query& query) const;
  /// Has the next `match` start from empty caches.
  void forget() { rows_.clear(); }
  /// Gives it the query's rows, with the tokens that it can keep.
  void match(const Query& query);
  /// Computes a query's tokens up to `end`, after `match`. Returns the logits of those among them
  /// that the query scores.
  Tensor advance(const Query& query, int64_t end, const RunOptions& options);

 private:
  bool suits(const Query& query) const;
  std::vector<Ancestor> find_ancestors(const Query& query) const;
  void follow(const Ints& parents);
  void encode(const RunOptions& options);

  const LanguageModel* model_;
  RowCaches caches_;
  /// Holds the tokens in each row's cache.
  std::vector<Ints> rows_;
  // The caches also depend on these four.
  Ints source_;
  std::shared_ptr<const ModelInputs> inputs_;
  int64_t adapter_ = 0;
  bool is_long_ = false;
  bool is_encoded_ = false;
};

}  // namespace onward::generation
