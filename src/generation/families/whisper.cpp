#include "generation/families/whisper.h"

#include <cmath>

#include "generation/families/parts.h"
#include "ops/decomposition.h"

namespace onward::generation {
namespace {

constexpr const char* kWhisperEncoder = "encoder.onnx";

struct WhisperSizes {
  /// These are the sizes of the encoder's or the decoder's layers.
  struct Stack {
    Stack(const Settings& s, std::string_view side, const char* length_key)
        : layers(s[text("{}_layers", side)].integer_or(4, 1, 4096)),
          heads(s.size(text("{}_attention_heads", side))),
          mlp_width(s.size(text("{}_ffn_dim", side))),
          length(s.size(length_key)) {
      s["d_model"].expect(s.size("d_model") % heads == 0,
                          text("a multiple of the {} heads", heads));
    }

    int64_t layers;
    int64_t heads;
    int64_t mlp_width;
    int64_t length;
  };

  int64_t vocabulary;
  int64_t width;
  int64_t mel_bins;
  Stack encoder;
  Stack decoder;
  Activation activation;
  bool is_tied;
};

/// The ports have the names that onnxruntime-genai's builder gives them. The encoder also makes the
/// keys and values that each of the decoder's layers attends to.
class WhisperGraph {
 public:
  WhisperGraph(const WhisperSizes& sizes, const WeightFiles& weights, const GraphStyle& style)
      : s_(sizes),
        head_size_(sizes.width / sizes.decoder.heads),
        root_(weights.prefix_of("decoder.layer_norm.weight", {"model.", ""})),
        parts_(weights, style),
        b_(parts_.builder()) {}

  Model encoder() {
    const int64_t width = s_.width;
    Expr x = parts_
                 .input("audio_features", DType::kFloat32,
                        {"batch_size", s_.mel_bins, 2 * s_.encoder.length})
                 .cast(parts_.dtype());
    for (const int64_t i : {1, 2}) {
      const std::string name = text("{}encoder.conv{}", root_, i);
      x = b_.op("Conv",
                {x, parts_.numbers(name + ".weight", {width, i == 1 ? s_.mel_bins : width, 3}),
                 parts_.numbers(name + ".bias", {width})},
                {{"pads", Ints{1, 1}}, {"strides", Ints{i}}})
              .then("Gelu");
    }
    x = x.transpose({0, 2, 1}) +
        parts_.numbers(root_ + "encoder.embed_positions.weight", {s_.encoder.length, width});
    for (int64_t i = 0; i < s_.encoder.layers; ++i) {
      const std::string layer = text("{}encoder.layers.{}.", root_, i);
      const Expr y = norm(x, layer + "self_attn_layer_norm");
      Values qkv;
      for (const LinearModule& module : projections(layer + "self_attn"))
        qkv.push_back(parts_.linear(y, width, {module}));
      x = x + square(attend_to_all(qkv, s_.encoder.heads), layer + "self_attn.out_proj");
      x = x + mlp(x, layer, s_.encoder);
    }
    x = norm(x, root_ + "encoder.layer_norm");
    parts_.output("hidden_states", x, {"batch_size", s_.encoder.length, width});
    for (int64_t i = 0; i < s_.decoder.layers; ++i) {
      const auto modules = projections(text("{}decoder.layers.{}.encoder_attn", root_, i));
      for (const size_t k : {1, 2}) {
        const Expr heads =
            parts_.linear(x, width, {modules[k]}).reshape({0, 0, s_.decoder.heads, head_size_});
        parts_.output(text("present_{}_cross_{}", k == 1 ? "key" : "value", i),
                      heads.transpose({0, 2, 1, 3}), cross_shape());
      }
    }
    return parts_.finish();
  }

  Model decoder() {
    const int64_t width = s_.width;
    const Expr tokens = parts_.input("input_ids", DType::kInt32, {"batch_size", "sequence_length"});
    const Expr positions = positions_of(tokens);
    const Expr last = ops::gather(positions, b_.integer(-1), 1).cast(DType::kInt32);
    const Expr total = last.reduce("ReduceMax", {0}, false) + 1;
    const ops::Projection table =
        parts_.embeddings(root_ + "decoder.embed_tokens.weight", s_.vocabulary, width);
    Expr x = parts_.look_up(table, tokens) +
             ops::gather(parts_.numbers(root_ + "decoder.embed_positions.weight",
                                        {s_.decoder.length, width}),
                         positions);
    for (int64_t i = 0; i < s_.decoder.layers; ++i) {
      const std::string layer = text("{}decoder.layers.{}.", root_, i);
      const Expr all = parts_.linear(norm(x, layer + "self_attn_layer_norm"), width,
                                     projections(layer + "self_attn"));
      x = x + square(parts_.attend(parts_.split(all, {width, width, width}), self_attention(i),
                                   last, total),
                     layer + "self_attn.out_proj");
      Values qkv = {
          square(norm(x, layer + "encoder_attn_layer_norm"), layer + "encoder_attn.q_proj")};
      for (const char* kind : {"key", "value"})
        qkv.push_back(
            parts_.input(text("past_{}_cross_{}", kind, i), parts_.dtype(), cross_shape()));
      x = x + square(attend_to_all(qkv, s_.decoder.heads), layer + "encoder_attn.out_proj");
      x = x + mlp(x, layer, s_.decoder);
    }
    x = parts_.project(norm(x, root_ + "decoder.layer_norm"),
                       parts_.head("proj_out.weight", table, s_.is_tied));
    parts_.output("logits", x, {"batch_size", "sequence_length", s_.vocabulary});
    return parts_.finish();
  }

 private:
  /// onnxruntime-genai feeds no positions to Whisper, so a file counts on from the length of its
  /// past. Any other graph is fed them, since it would take a new plan for each length.
  Expr positions_of(Expr tokens) {
    if (parts_.style().target != GraphStyle::Target::kFile)
      return parts_.input("position_ids", DType::kInt64, {"batch_size", "sequence_length"});
    const Expr past = parts_.past(self_attention(0), "key");
    return (ops::positions(tokens.dim(1)) + past.dim(2)).with("Expand", tokens.dims());
  }

  CachedAttentionPart self_attention(int64_t layer) const {
    return {text("past_{{}}_self_{}", layer),
            text("present_{{}}_self_{}", layer),
            s_.decoder.heads,
            s_.decoder.heads,
            head_size_,
            1 / std::sqrt(static_cast<double>(head_size_))};
  }

  std::vector<DeclaredDim> cross_shape() const {
    return {"batch_size", s_.decoder.heads, s_.encoder.length, head_size_};
  }

  std::vector<LinearModule> projections(const std::string& attention) const {
    return {{attention + ".q_proj", s_.width, true},
            {attention + ".k_proj", s_.width, false},
            {attention + ".v_proj", s_.width, true}};
  }

  Expr attend_to_all(const Values& qkv, int64_t heads) {
    return b_(parts_.node("com.microsoft.MultiHeadAttention", qkv, {{"num_heads", heads}})[0]);
  }

  Expr norm(Expr x, const std::string& name) {
    return parts_.norm(x, {.centres = true}, name, s_.width);
  }

  Expr square(Expr x, const std::string& name) {
    return parts_.linear(x, s_.width, {{name, s_.width, true}});
  }

  Expr mlp(Expr x, const std::string& layer, const WhisperSizes::Stack& stack) {
    x = parts_.linear(norm(x, layer + "final_layer_norm"), s_.width,
                      {{layer + "fc1", stack.mlp_width, true}});
    return parts_.linear(Parts::activate(x, s_.activation), stack.mlp_width,
                         {{layer + "fc2", s_.width, true}});
  }

  const WhisperSizes& s_;
  int64_t head_size_;
  std::string root_;
  Parts parts_;
  Builder& b_;
};

class WhisperFamily final : public Family {
 public:
  explicit WhisperFamily(const WhisperSizes& sizes) : s_(sizes) {}

  Json describe() const override {
    const auto side = [&](const char* file, const WhisperSizes::Stack& stack,
                          const Json::Object& inputs, const Json::Object& outputs) -> Json {
      return Json::Object{{"filename", file},
                          {"head_size", s_.width / stack.heads},
                          {"hidden_size", s_.width},
                          {"num_attention_heads", stack.heads},
                          {"num_key_value_heads", stack.heads},
                          {"num_hidden_layers", stack.layers},
                          {"inputs", inputs},
                          {"outputs", outputs}};
    };
    return Json::Object{
        {"type", "whisper"},
        {"vocab_size", s_.vocabulary},
        {"context_length", s_.decoder.length},
        {"encoder", side(kWhisperEncoder, s_.encoder, {{"audio_features", "audio_features"}},
                         {{"encoder_hidden_states", "hidden_states"},
                          {"cross_present_key_names", "present_key_cross_%d"},
                          {"cross_present_value_names", "present_value_cross_%d"}})},
        {"decoder", side("decoder.onnx", s_.decoder,
                         {{"input_ids", "input_ids"},
                          {"past_key_names", "past_key_self_%d"},
                          {"past_value_names", "past_value_self_%d"},
                          {"cross_past_key_names", "past_key_cross_%d"},
                          {"cross_past_value_names", "past_value_cross_%d"}},
                         {{"logits", "logits"},
                          {"present_key_names", "present_key_self_%d"},
                          {"present_value_names", "present_value_self_%d"}})}};
  }

  Model build(std::string_view file, const WeightFiles& weights,
              const GraphStyle& style) const override {
    WhisperGraph graph(s_, weights, style);
    return file == kWhisperEncoder ? graph.encoder() : graph.decoder();
  }

 private:
  WhisperSizes s_;
};

}  // namespace

std::shared_ptr<const Family> whisper(const Settings& config) {
  config.refuse("scale_embedding", config.flag("scale_embedding"));
  return std::make_shared<WhisperFamily>(
      WhisperSizes{config.size("vocab_size"),
                   config.size("d_model"),
                   config.size_or("num_mel_bins", 80),
                   {config, "encoder", "max_source_positions"},
                   {config, "decoder", "max_target_positions"},
                   read_activation(config, "activation_function", "gelu"),
                   config["tie_word_embeddings"].flag_or(true)});
}

}  // namespace onward::generation
