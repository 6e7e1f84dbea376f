// Beam search for one prompt, with the results that Hugging Face's transformers gives.
#pragma once

#include <cmath>

#include "base/function_ref.h"
#include "generation/search/scores.h"
#include "generation/search/search_options.h"

namespace onward::generation {

class BeamSearch {
 public:
  /// A Move makes one row of the next step, from the row that it continues and a token.
  struct Move {
    int64_t parent;
    int64_t token;
  };

  /// `room` is the most tokens that a sequence can gain.
  BeamSearch(const SearchOptions& options, Ints eos, int64_t room)
      : beams_(options.num_beams),
        length_penalty_(options.length_penalty),
        early_stopping_(options.early_stopping),
        eos_(std::move(eos)),
        room_(room) {}

  /// Takes each row's sequence and its logarithms of probabilities: one row at first, and then one
  /// for each beam. A row that has children keeps one of them, so that its cache need not move.
  /// `stops` says whether a token, after a sequence, completes a stop string.
  std::vector<Move> advance(std::span<const Ints> rows,
                            std::span<const std::span<const float>> scores, bool is_last,
                            FunctionRef<bool(Tokens, int64_t)> stops);

  bool is_done() const { return is_done_; }
  /// Returns whether the row holds no beam, as happens when fewer tokens were possible than there
  /// are beams.
  bool is_dead(int64_t row) const { return sums_[row] == -HUGE_VALF; }
  /// Returns the finished sequence of this rank, where 0 is the best, without a closing EOS.
  /// Returns null if fewer have ended.
  const Ints* result(int64_t rank) const {
    return rank < std::ssize(ended_) ? &ended_[rank].second : nullptr;
  }

 private:
  float normalized(float sum, int64_t length) const;
  /// Returns whether a running beam with this sum is taken to have no hope against those that have
  /// ended.
  bool is_hopeless(float sum) const;
  void end(float sum, Ints sequence);

  int64_t beams_;
  double length_penalty_;
  EarlyStopping early_stopping_;
  Ints eos_;
  int64_t room_;
  /// Holds the sum of each row's log-probabilities.
  std::vector<float> sums_ = {0};
  std::vector<std::pair<float, Ints>> ended_;
  int64_t steps_ = 0;
  bool is_done_ = false;
};

}  // namespace onward::generation
