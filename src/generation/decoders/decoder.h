// What the scheduler needs of a model and its cache, whatever kind of cache that is.
#pragma once

#include "generation/model/language_model.h"
#include "generation/search/draw.h"
#include "generation/search/scores.h"

namespace onward::generation {

/// A Query asks for the logits after each of the last `count` tokens of some rows. It gives whole
/// sequences, and only what the cache lacks is computed. So appending, rewinding, forking a beam
/// and resuming after preemption are all one thing.
struct Query {
  /// All have one length.
  std::vector<Ints> rows;
  int64_t count = 1;
  /// The tokens after this many were generated one by one.
  int64_t prompt_length = INT64_MAX;
  /// A step takes at most this many tokens of a row, unless it is 0.
  int64_t chunk = 0;
  /// This is as in kAdaptersInput. It is the same in all the queries of a cursor.
  int64_t adapter = 0;
  /// This is the encoder's input, if the model has an encoder.
  Ints source = {};
  /// Unless it is null, this has values for inputs of the model that generation does not know, or
  /// what the encoder has made of a recording.
  std::shared_ptr<const ModelInputs> inputs = nullptr;
  /// Unless this is empty, it has a draw for each of the logits. The answer is then the tokens that
  /// those choose, in int64 and of shape [rows, count, 1]. The model's step must choose tokens.
  std::vector<Draw> draws = {};
};

/// A Cursor is one request's share of the cache, on its way to answering a query.
class Cursor {
 public:
  virtual ~Cursor() = default;

  /// Forgets whatever differs from the query.
  virtual void aim(Query query) = 0;
  /// Takes what the cache holds of the query, and makes room for the rest. Returns false if the
  /// cache is too full.
  virtual bool reserve() = 0;
  /// Returns how many tokens of a row are still to be computed, after `reserve`.
  virtual int64_t missing() const = 0;
  /// Picks about `budget` of those tokens for the next step, and returns how many.
  virtual int64_t schedule(int64_t budget) = 0;
  /// Gives its share back. What it has computed stays available until the room is needed.
  virtual void release() = 0;
  virtual bool holds_cache() const = 0;
  virtual size_t cache_bytes() const = 0;

  /// Once the query is answered, returns its logits, of shape [rows, count, vocabulary].
  std::optional<Tensor> take_logits() { return std::exchange(answer, std::nullopt); }
  /// Returns how many tokens have gone through the model for it.
  int64_t computed_tokens() const { return computed; }

 protected:
  std::optional<Tensor> answer;
  int64_t computed = 0;
};

/// Each of these counts bytes.
struct CacheUsage {
  /// Cursors hold this much.
  int64_t used = 0;
  /// This also counts what is free, or kept for later requests.
  int64_t allocated = 0;
  int64_t limit = 0;
};

/// A Decoder and its cursors serve one thread at a time. A call that fails leaves them usable.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// The cursor must not outlive the decoder.
  virtual std::unique_ptr<Cursor> open() = 0;
  /// Computes the tokens that these cursors have scheduled, and that no earlier call has computed.
  virtual void run(std::span<Cursor* const> cursors, const RunOptions& options) = 0;

  /// Returns the length of the longest sequence that fits the cache alone. It never changes.
  virtual int64_t longest_sequence() const = 0;
  /// Returns whether a token's logits are the same however many tokens a step takes, and tokens can
  /// be taken back.
  virtual bool can_speculate() const = 0;
  virtual CacheUsage usage() const = 0;
};

/// Returns how many bytes the model's cache may take.
int64_t cache_limit(const Config& config);
/// Returns how many bytes of finished requests a cache keeps even if it has never been busy.
int64_t least_retention(int64_t token_bytes);

/// Allocates part of a cache, and leaves it uninitialised.
Tensor allocate_cache(const Environment& environment, Device& device, DType dtype, Shape shape);

/// Returns how many tokens two sequences start with in common.
inline int64_t common_prefix(Tokens a, Tokens b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

/// An Ancestor is the cached row that has the most tokens in common with a query's.
struct Ancestor {
  int64_t row = -1;
  int64_t length = 0;
};

/// Looks among `count` cached rows. The one with the number `own` wins a tie.
Ancestor find_ancestor(Tokens wanted, int64_t own, int64_t count,
                       FunctionRef<Tokens(int64_t)> cached);

}  // namespace onward::generation
