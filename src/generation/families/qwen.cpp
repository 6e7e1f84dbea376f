// Qwen2, Qwen3, and Qwen3's mixture of experts.

#include "generation/families/architecture.h"

namespace onward::generation {
namespace {

Architecture any_qwen(const Settings& config, const char* type, int64_t full_layers) {
  const Settings s =
      config.with_defaults({{"max_position_embeddings", 32'768}, {"sliding_window", 4096}});
  Architecture a = llama(s);
  a.type = type;
  const bool slides = s.flag("use_sliding_window") && s["sliding_window"];
  read_windows(s, a, [&](int64_t layer) { return slides && layer >= full_layers; });
  return a;
}

int64_t full_layers_of(const Settings& s) { return s["max_window_layers"].integer_or(28, 0); }

Architecture with_head_norms(Architecture a) {
  a.names.query_norm = "self_attn.q_norm";
  a.names.key_norm = "self_attn.k_norm";
  return a;
}

}  // namespace

Architecture qwen2(const Settings& config) {
  Architecture a = any_qwen(config.with_defaults({{"num_key_value_heads", 32}}), "qwen2",
                            full_layers_of(config));
  a.has_qkv_bias = true;
  a.has_output_bias = false;
  return a;
}

Architecture qwen3(const Settings& config) {
  const Settings s = config.with_defaults({{"num_key_value_heads", 32}, {"head_dim", 128}});
  return with_head_norms(any_qwen(s, "qwen3", full_layers_of(s)));
}

Architecture qwen3_moe(const Settings& config) {
  const Settings s = config.with_alias("num_local_experts", "num_experts")
                         .with_defaults({{"num_key_value_heads", 4},
                                         {"num_experts", 128},
                                         {"num_experts_per_tok", 8},
                                         {"moe_intermediate_size", 768}});
  Architecture a = with_head_norms(any_qwen(s, "qwen3", 0));
  s.refuse("hidden_act", a.activation != Activation::kSilu);
  a.names.router = "mlp.gate";
  a.experts = {s.size("num_experts"),
               s.size("moe_intermediate_size"),
               {s.size("num_experts_per_tok"), s.flag("norm_topk_prob")}};
  const Ints dense = s.indices("mlp_only_layers");
  for (int64_t i = 0; i < std::ssize(a.layers); ++i) {
    a.layers[i].has_experts =
        std::ranges::count(dense, i) == 0 && (i + 1) % s.size_or("decoder_sparse_step", 1) == 0;
  }
  return a;
}

}  // namespace onward::generation
