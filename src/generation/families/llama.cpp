// Llama, and SmolLM, TinyLlama and the many others that share its code.

#include "generation/families/architecture.h"

namespace onward::generation {

Architecture llama(const Settings& config) {
  const Settings s = config.with_defaults({{"max_position_embeddings", 2048}});
  Architecture a = read_sizes(s, "llama");
  a.activation = read_activation(s, "hidden_act", "silu");
  a.angles = {read_angles(rope_parameters_of(s), a)};
  a.has_qkv_bias = a.has_output_bias = s.flag("attention_bias");
  a.has_mlp_bias = s.flag("mlp_bias");
  return a;
}

}  // namespace onward::generation
