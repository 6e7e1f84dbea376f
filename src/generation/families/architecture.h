// What sets one family of decoders apart from another. A family is a function that reads its
// config.json into an Architecture, and decoder_graph.cpp builds the graph from that.
#pragma once

#include "generation/families/family.h"
#include "generation/families/parts.h"
#include "generation/families/rotary_angles.h"
#include "ops/linear/experts.h"

namespace onward::generation {

/// These are the names of modules, without ".weight". A module with an empty name does not exist.
struct ModuleNames {
  std::string embeddings = "embed_tokens";
  std::string positions;
  std::string layers = "layers";
  std::string final_norm = "norm";

  // The rest are within a layer.

  std::string input_norm = "input_layernorm";
  /// These are three modules, or one that has the rows of all three.
  std::vector<std::string> qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
  std::string query_norm;
  std::string key_norm;
  std::string attention_output = "self_attn.o_proj";
  std::string attention_output_norm;
  std::string mlp_norm = "post_attention_layernorm";
  /// If the gate has the name of `up`, its rows are the first half of that module's.
  std::string gate = "mlp.gate_proj";
  std::string up = "mlp.up_proj";
  std::string down = "mlp.down_proj";
  std::string mlp_output_norm;
  std::string router;
};

struct Layer {
  /// A token attends to this many tokens, itself among them, or to all if this is 0.
  int64_t window = 0;
  /// This is an index into the architecture's angles.
  size_t angles = 0;
  /// Unless this is 0, a gated convolution of this many taps takes the place of attention.
  int64_t taps = 0;
  bool has_experts = false;
};

struct Experts {
  int64_t count = 0;
  int64_t width = 0;
  ops::Mixture mixture = {};
  /// Says whether the experts, and the router, have biases.
  bool has_biases = false;
  /// Says whether their stacked floats have a column, and not a row, for each output.
  bool is_transposed = false;
};

struct Architecture {
  /// This is onnxruntime-genai's name for the family, or for one that it runs in the same way.
  std::string type;
  int64_t vocabulary;
  int64_t context_length;
  int64_t width;
  int64_t heads;
  int64_t key_heads;
  int64_t head_size;
  int64_t mlp_width;
  std::vector<Layer> layers;
  /// There are none if the positions have embeddings.
  std::vector<RotaryAngles> angles = {};
  Norm norm = {};
  Activation activation = Activation::kSilu;
  Experts experts = {};

  /// Says whether the embeddings also make the logits.
  bool is_tied = false;
  bool has_qkv_bias = false;
  bool has_output_bias = false;
  bool has_mlp_bias = false;
  bool has_convolution_bias = false;
  /// Says whether each head has a score for attending to nothing.
  bool has_sinks = false;
  /// Says whether the layers' matrices have a column, and not a row, for each output.
  bool is_transposed = false;

  double embedding_scale = 1;
  double attention_scale;
  double residual_scale = 1;
  double logit_scale = 1;
  /// Unless it is 0, a cap c turns x into c * tanh(x / c).
  double attention_cap = 0;
  double logit_cap = 0;

  ModuleNames names = {};
};

std::shared_ptr<const Family> decoder_family(Architecture architecture);

// These are the pieces that the families' functions share.

/// Reads the sizes, the norm's epsilon and the tying, under the keys that Llama has.
Architecture read_sizes(const Settings& settings, const char* type);
/// Returns angles for whole heads.
RotaryAngles read_angles(const Settings& parameters, const Architecture& a);
/// Reads 'layer_types', and returns whether each layer is of the `special` type and not full
/// attention. Without that key, `is_usually(layer)` decides.
std::vector<bool> read_layer_types(const Settings& settings, std::string_view special,
                                   FunctionRef<bool(int64_t)> is_usually);
/// Gives the 'sliding_window' to the layers that slide.
void read_windows(const Settings& settings, Architecture& a,
                  FunctionRef<bool(int64_t)> usually_slides);

// These are the families.

Architecture gemma2(const Settings& config);
Architecture gemma3(const Settings& config);
Architecture gemma3_with_images(const Settings& config);
Architecture gpt2(const Settings& config);
Architecture gpt_oss(const Settings& config);
Architecture granite(const Settings& config);
Architecture lfm2(const Settings& config);
Architecture llama(const Settings& config);
Architecture mistral(const Settings& config);
Architecture phi3(const Settings& config);
Architecture qwen2(const Settings& config);
Architecture qwen3(const Settings& config);
Architecture qwen3_moe(const Settings& config);

}  // namespace onward::generation
