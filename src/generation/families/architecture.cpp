#include "generation/families/architecture.h"

#include <cmath>

namespace onward::generation {

Architecture read_sizes(const Settings& settings, const char* type) {
  constexpr int64_t kMostOfEach = 4096;
  for (const char* key : {"num_hidden_layers", "num_attention_heads", "head_dim"})
    settings[key].integer_or(1, 1, kMostOfEach);
  const int64_t width = settings.size("hidden_size");
  const int64_t heads = settings.size("num_attention_heads");
  const int64_t key_heads = settings.size_or("num_key_value_heads", heads);
  settings["num_key_value_heads"].expect(heads % key_heads == 0,
                                         text("a divisor of the {} heads", heads));
  settings["hidden_size"].expect(width >= heads, text("at least the {} heads", heads));
  const int64_t head_size = settings.size_or("head_dim", width / heads);
  return {.type = type,
          .vocabulary = settings.size("vocab_size"),
          .context_length = settings.size("max_position_embeddings"),
          .width = width,
          .heads = heads,
          .key_heads = key_heads,
          .head_size = head_size,
          .mlp_width = settings.size("intermediate_size"),
          .layers = std::vector<Layer>(settings.size("num_hidden_layers")),
          .norm = {.epsilon = settings.number_or("rms_norm_eps", 1e-6)},
          .is_tied = settings.flag("tie_word_embeddings"),
          .attention_scale = 1 / std::sqrt(static_cast<double>(head_size))};
}

RotaryAngles read_angles(const Settings& parameters, const Architecture& a) {
  parameters.refuse("partial_rotary_factor", parameters.number_or("partial_rotary_factor", 1) != 1);
  for (const char* layer_type : {"full_attention", "sliding_attention"})
    parameters.refuse(layer_type, parameters.json().contains(layer_type));
  return {parameters, a.head_size, a.context_length};
}

std::vector<bool> read_layer_types(const Settings& settings, std::string_view special,
                                   FunctionRef<bool(int64_t)> is_usually) {
  const JsonField types = settings["layer_types"];
  const int64_t count = settings.size("num_hidden_layers");
  const Json::List& given = types.json().items();
  types.expect(!types || std::ssize(given) == count, text("a list of {} types", count));
  std::vector<bool> are_special;
  for (int64_t i = 0; i < count; ++i) {
    settings.refuse("layer_types", types && given[i] != special && given[i] != "full_attention");
    are_special.push_back(types ? given[i] == special : is_usually(i));
  }
  return are_special;
}

void read_windows(const Settings& settings, Architecture& a,
                  FunctionRef<bool(int64_t)> usually_slides) {
  const std::vector<bool> slide = read_layer_types(settings, "sliding_attention", usually_slides);
  for (size_t i = 0; i < slide.size(); ++i)
    a.layers[i].window = slide[i] ? settings.size("sliding_window") : 0;
}

}  // namespace onward::generation
