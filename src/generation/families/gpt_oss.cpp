// gpt-oss, a mixture of experts whose attention has sinks.

#include "generation/families/architecture.h"

namespace onward::generation {

Architecture gpt_oss(const Settings& config) {
  const Json yarn = Json::Object{{"rope_type", "yarn"},
                                 {"factor", 32},
                                 {"truncate", false},
                                 {"original_max_position_embeddings", 4096}};
  const Settings s = config.with_alias("num_experts", "num_local_experts")
                         .with_defaults({{"head_dim", 64},
                                         {"num_key_value_heads", 8},
                                         {"max_position_embeddings", 131'072},
                                         {"rms_norm_eps", 1e-5},
                                         {"rope_parameters", yarn},
                                         {"rope_theta", 150'000},
                                         {"sliding_window", 128},
                                         {"attention_bias", true}});
  Architecture a = read_sizes(s, "gptoss");
  a.angles = {read_angles(rope_parameters_of(s), a)};
  a.has_qkv_bias = a.has_output_bias = s.flag("attention_bias");
  a.has_sinks = true;
  read_windows(s, a, [](int64_t layer) { return layer % 2 == 0; });
  a.names.router = "mlp.router";
  a.experts = {.count = s.size_or("num_local_experts", 128),
               .width = a.mlp_width,
               .mixture = {.k = s.size_or("num_experts_per_tok", 4),
                           .normalizes = true,
                           .fusion = ops::Mixture::Fusion::kInterleaved,
                           .alpha = s.number_or("swiglu_alpha", 1.702),
                           .beta = 1,
                           .limit = s.number_or("swiglu_limit", 7)},
               .has_biases = true,
               .is_transposed = true};
  for (Layer& layer : a.layers) layer.has_experts = true;
  return a;
}

}  // namespace onward::generation
