// How tokens are chosen. docs/generation.md has the meanings.
#pragma once

#include <cstdint>
#include <string>

namespace onward::generation {

struct SearchOptions {
  /// 0 for the model's context length.
  int64_t max_length = 0;
  int64_t min_length = 0;
  /// -1 for no limit.
  int64_t max_new_tokens = -1;
  int64_t min_new_tokens = 0;

  bool do_sample = false;
  double temperature = 1;
  int64_t top_k = 50;
  double top_p = 0;
  int64_t random_seed = -1;

  double repetition_penalty = 1;
  int64_t no_repeat_ngram_size = 0;

  int64_t num_beams = 1;
  int64_t num_return_sequences = 1;
  double length_penalty = 1;
  bool early_stopping = true;

  int64_t chunk_size = 0;

  // onnxruntime-genai's configs have these, and they change nothing.
  int64_t batch_size = 1;
  double diversity_penalty = 0;
  bool past_present_share_buffer = false;

  bool samples() const { return do_sample && top_k != 1 && temperature > 0; }

  /// With those that a JSON object names. Throws, naming the key, if one is out of range, or if
  /// `strict` and there is no such option.
  SearchOptions with(std::string_view json, bool strict = true) const;
  std::string to_json() const;
  /// Throws if they contradict each other, or the model.
  void check(int64_t context_length) const;
};

}  // namespace onward::generation
