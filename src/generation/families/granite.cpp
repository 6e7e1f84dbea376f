// Granite is Llama with four constant factors.

#include "generation/families/architecture.h"

namespace onward::generation {

Architecture granite(const Settings& config) {
  Architecture a = llama(config);
  a.type = "granite";
  a.embedding_scale = config.number_or("embedding_multiplier", 1);
  a.attention_scale = config.number_or("attention_multiplier", 1);
  a.residual_scale = config.number_or("residual_multiplier", 1);
  a.logit_scale = 1 / config.number_or("logits_scaling", 1);
  return a;
}

}  // namespace onward::generation
