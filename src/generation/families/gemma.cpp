// Gemma 2, and the text model of Gemma 3.

#include <cmath>

#include "generation/families/architecture.h"

namespace onward::generation {
namespace {

Settings with_gemma_defaults(const Settings& config) {
  return config.with_defaults({{"num_attention_heads", 8},
                               {"num_key_value_heads", 4},
                               {"head_dim", 256},
                               {"query_pre_attn_scalar", 256},
                               {"sliding_window", 4096},
                               {"tie_word_embeddings", true}});
}

/// Of each `period` layers, the last one usually attends to all tokens.
Architecture any_gemma(const Settings& s, const char* type, int64_t period) {
  s.refuse("use_bidirectional_attention", s.flag("use_bidirectional_attention"));
  Architecture a = read_sizes(s, type);
  a.activation = read_activation(s, "hidden_activation", "gelu_pytorch_tanh");
  a.norm.offset = 1;
  a.has_qkv_bias = a.has_output_bias = s.flag("attention_bias");
  a.embedding_scale = std::sqrt(static_cast<double>(a.width));
  a.attention_scale = 1 / std::sqrt(s.number("query_pre_attn_scalar"));
  a.logit_cap = s.number_or("final_logit_softcapping", 0);
  a.names.attention_output_norm = "post_attention_layernorm";
  a.names.mlp_norm = "pre_feedforward_layernorm";
  a.names.mlp_output_norm = "post_feedforward_layernorm";
  read_windows(s, a, [&](int64_t layer) { return (layer + 1) % period != 0; });
  return a;
}

}  // namespace

Architecture gemma2(const Settings& config) {
  const Settings s = with_gemma_defaults(config).with_defaults({{"max_position_embeddings", 8192},
                                                                {"final_logit_softcapping", 30},
                                                                {"attn_logit_softcapping", 50}});
  Architecture a = any_gemma(s, "gemma2", 2);
  a.angles = {read_angles(rope_parameters_of(s), a)};
  a.attention_cap = s.number_or("attn_logit_softcapping", 0);
  return a;
}

Architecture gemma3(const Settings& config) {
  const Settings s = with_gemma_defaults(config).with_defaults(
      {{"vocab_size", 262'208}, {"max_position_embeddings", 131'072}});
  s.refuse("attn_logit_softcapping", static_cast<bool>(s["attn_logit_softcapping"]));
  Architecture a = any_gemma(s, "gemma3_text", s.size_or("sliding_window_pattern", 6));
  a.names.query_norm = "self_attn.q_norm";
  a.names.key_norm = "self_attn.k_norm";

  // Each type of layer has its own angles, and 'rope_scaling' is for full attention alone.
  const auto add_angles = [&](const char* layer_type, double theta, const Json& scaling) {
    Json own = Json::Object{{"rope_parameters", s.json()["rope_parameters"][layer_type]},
                            {"rope_theta", theta}};
    if (!scaling.is_null()) own.merge_patch(Json::Object{{"rope_parameters", scaling}});
    a.angles.push_back(read_angles(rope_parameters_of(Settings(own)), a));
  };
  add_angles("full_attention", s.number_or("rope_theta", 1e6), s.json()["rope_scaling"]);
  add_angles("sliding_attention", s.number_or("rope_local_base_freq", 1e4), {});
  for (Layer& layer : a.layers) layer.angles = layer.window > 0 ? 1 : 0;
  return a;
}

Architecture gemma3_with_images(const Settings& config) {
  Architecture a = gemma3(Settings(config.json()["text_config"]));
  a.is_tied = config["tie_word_embeddings"].flag_or(true);
  // transformers does not cap the logits of the whole model.
  a.logit_cap = 0;
  return a;
}

}  // namespace onward::generation
