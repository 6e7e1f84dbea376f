// Phi-3 and Phi-4, which share their code.

#include "generation/families/architecture.h"

namespace onward::generation {

Architecture phi3(const Settings& config) {
  const Settings s = config.with_defaults({{"max_position_embeddings", 4096},
                                           {"original_max_position_embeddings", 4096},
                                           {"rms_norm_eps", 1e-5}});
  Architecture a = read_sizes(s, "phi3");
  a.activation = read_activation(s, "hidden_act", "silu");
  a.names.qkv = {"self_attn.qkv_proj"};
  a.names.gate = a.names.up = "mlp.gate_up_proj";
  for (Layer& layer : a.layers) layer.window = s.size_or("sliding_window", 0);

  Json rope = rope_parameters_of(s).json();
  // The first models of the family used these two names for it.
  if (rope["rope_type"] == "su" || rope["rope_type"] == "yarn") rope.set("rope_type", "longrope");
  const Settings parameters(rope);
  const double share = parameters.number_or("partial_rotary_factor", 1);
  parameters["partial_rotary_factor"].expect(share <= 1, "at most 1");
  a.angles = {{parameters, static_cast<int64_t>(static_cast<double>(a.head_size) * share),
               a.context_length}};
  return a;
}

}  // namespace onward::generation
