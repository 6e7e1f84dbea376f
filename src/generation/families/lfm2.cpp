// LFM2, in most of whose layers a short convolution takes the place of attention.

#include "generation/families/architecture.h"

namespace onward::generation {
namespace {

int64_t lfm2_mlp_width(const Settings& s) {
  const int64_t given = s.size("intermediate_size");
  if (!s.flag("block_auto_adjust_ff_dim")) return given;
  const int64_t shrunk = 2 * given / 3;
  if (!s["block_ffn_dim_multiplier"]) return shrunk;
  const double scaled = s.number("block_ffn_dim_multiplier") * static_cast<double>(shrunk);
  return round_up(static_cast<int64_t>(std::min(scaled, 1e9)), s.size_or("block_multiple_of", 256));
}

}  // namespace

Architecture lfm2(const Settings& config) {
  const Settings s = config.with_alias("tie_embedding", "tie_word_embeddings")
                         .with_alias("block_ff_dim", "intermediate_size")
                         .with_defaults({{"num_key_value_heads", 8},
                                         {"max_position_embeddings", 128'000},
                                         {"tie_word_embeddings", true},
                                         {"rope_theta", 1e6},
                                         {"block_auto_adjust_ff_dim", true},
                                         {"block_ffn_dim_multiplier", 1}});
  Architecture a = read_sizes(s, "lfm2");
  a.mlp_width = lfm2_mlp_width(s);
  a.norm.epsilon = s.number_or("norm_eps", 1e-5);
  a.angles = {read_angles(rope_parameters_of(s), a)};
  a.has_convolution_bias = s.flag("conv_bias");
  const Ints attending = s.indices("full_attn_idxs");
  const std::vector<bool> convolve = read_layer_types(s, "conv", [&](int64_t layer) {
    return s["full_attn_idxs"] && std::ranges::count(attending, layer) == 0;
  });
  for (size_t i = 0; i < convolve.size(); ++i)
    a.layers[i].taps = convolve[i] ? s.size_or("conv_L_cache", 3) : 0;
  a.names = {.final_norm = "embedding_norm",
             .input_norm = "operator_norm",
             .query_norm = "self_attn.q_layernorm",
             .key_norm = "self_attn.k_layernorm",
             .attention_output = "self_attn.out_proj",
             .mlp_norm = "ffn_norm",
             .gate = "feed_forward.w1",
             .up = "feed_forward.w3",
             .down = "feed_forward.w2"};
  return a;
}

}  // namespace onward::generation
