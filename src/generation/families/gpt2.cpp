// GPT-2, with embeddings of positions, LayerNorm, and no gate.

#include "generation/families/architecture.h"

namespace onward::generation {

Architecture gpt2(const Settings& config) {
  for (const char* key : {"add_cross_attention", "scale_attn_by_inverse_layer_idx"})
    config.refuse(key, config.flag(key));
  const int64_t width = config.size_or("n_embd", 768);
  Json known = config.json();
  // The family has none of these keys, so they mean nothing in its config.
  for (const char* key : {"intermediate_size", "num_key_value_heads", "head_dim"}) known.erase(key);
  const Settings s = Settings(known).with_defaults(
      {{"vocab_size", 50'257},
       {"hidden_size", width},
       {"intermediate_size", config.size_or("n_inner", 4 * width)},
       {"max_position_embeddings", config.size_or("n_positions", 1024)},
       {"num_attention_heads", config.size_or("n_head", 12)},
       {"num_hidden_layers", config.size_or("n_layer", 12)},
       {"tie_word_embeddings", true}});
  // onnxruntime-genai's own "gpt2" has keys and values in one tensor.
  Architecture a = read_sizes(s, "decoder");
  a.activation = read_activation(s, "activation_function", "gelu_new");
  a.norm = {.epsilon = s.number_or("layer_norm_epsilon", 1e-5), .centres = true};
  a.has_qkv_bias = a.has_output_bias = a.has_mlp_bias = a.is_transposed = true;
  if (!s["scale_attn_weights"].flag_or(true)) a.attention_scale = 1;
  a.names = {.embeddings = "wte",
             .positions = "wpe",
             .layers = "h",
             .final_norm = "ln_f",
             .input_norm = "ln_1",
             .qkv = {"attn.c_attn"},
             .attention_output = "attn.c_proj",
             .mlp_norm = "ln_2",
             .gate = "",
             .up = "mlp.c_fc",
             .down = "mlp.c_proj"};
  return a;
}

}  // namespace onward::generation
