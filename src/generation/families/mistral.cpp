// Mistral is Llama with a sliding window.

#include "generation/families/architecture.h"

namespace onward::generation {

Architecture mistral(const Settings& config) {
  const Settings s = config.with_defaults(
      {{"max_position_embeddings", 131'072}, {"num_key_value_heads", 8}, {"sliding_window", 4096}});
  Architecture a = llama(s);
  a.type = "mistral";
  read_windows(s, a, [&](int64_t) { return static_cast<bool>(s["sliding_window"]); });
  return a;
}

}  // namespace onward::generation
