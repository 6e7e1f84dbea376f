// The graph of a decoder, from its Architecture.

#include "generation/families/architecture.h"
#include "generation/families/experts_graph.h"
#include "ops/decomposition.h"

namespace onward::generation {
namespace {

class DecoderGraph {
 public:
  DecoderGraph(const Architecture& a, const WeightFiles& weights, const GraphStyle& style)
      : a_(a), names_(a.names), parts_(weights, style), b_(parts_.builder()) {}

  Model build() {
    const WeightFiles& files = parts_.weights();
    const std::string root = files.prefix_of(
        names_.final_norm + ".weight",
        {"model.", "transformer.", "language_model.model.", "model.language_model.", ""});
    const std::string head =
        files.prefix_of("lm_head.weight", {"", "language_model."}) + "lm_head.weight";
    std::string table = root + names_.embeddings + ".weight";
    // Of two tied tensors, a file may keep either.
    if (a_.is_tied && !files.has(table) && files.has(head)) table = head;

    const Expr tokens = parts_.input("input_ids", DType::kInt64, {"batch_size", "sequence_length"});
    const Expr mask =
        parts_.input("attention_mask", DType::kInt64, {"batch_size", "total_sequence_length"});
    const Expr positions =
        parts_.input("position_ids", DType::kInt64, {"batch_size", "sequence_length"});
    last_slots_ = (mask.reduce("ReduceSum", {1}, false) - 1).cast(DType::kInt32);
    total_ = mask.dim(1).squeeze({0}).cast(DType::kInt32);
    for (const RotaryAngles& angles : a_.angles) add_rotation(angles, positions);

    const ops::Projection embeddings = parts_.embeddings(table, a_.vocabulary, a_.width);
    Expr x = scaled(parts_.look_up(embeddings, tokens), a_.embedding_scale);
    if (!names_.positions.empty()) {
      x = x + parts_.look_up(parts_.embeddings(root + names_.positions + ".weight",
                                               a_.context_length, a_.width),
                             positions);
    }
    for (size_t i = 0; i < a_.layers.size(); ++i) {
      prefix_ = text("{}{}.{}.", root, names_.layers, i);
      b_.name_nodes(prefix_);
      x = add_layer(x, i);
    }
    b_.name_nodes("lm_head");
    x = parts_.norm(x, a_.norm, root + names_.final_norm, a_.width);
    x = scaled(parts_.project(x, parts_.head(head, embeddings, a_.is_tied)), a_.logit_scale);
    if (a_.logit_cap > 0) x = (x / a_.logit_cap).then("Tanh") * a_.logit_cap;
    parts_.output("logits", x, {"batch_size", "sequence_length", a_.vocabulary});
    return parts_.finish();
  }

 private:
  static Expr scaled(Expr x, double scale) { return scale != 1 ? x * scale : x; }

  /// Each step computes its own angles. Tables for a long context would take a hundred megabytes.
  void add_rotation(const RotaryAngles& given, Expr positions) {
    Expr frequencies = b_.constant(Tensor::of(given.frequencies));
    if (given.short_context > 0) {
      const Expr length = positions.reduce("ReduceMax", {0, 1}, false) + 1;
      const Expr is_long = length.with("Greater", b_.integer(given.short_context));
      is_long->name = kLongContextTest;
      frequencies = b_.where(is_long, b_.constant(Tensor::of(given.long_frequencies)), frequencies);
    }
    const Expr angles = positions.cast(DType::kFloat32).unsqueeze({2}) * frequencies;
    rotations_.emplace_back(scaled(angles.then("Cos"), given.gain).cast(parts_.dtype()),
                            scaled(angles.then("Sin"), given.gain).cast(parts_.dtype()));
  }

  Expr norm(Expr x, const std::string& name, int64_t width) {
    return name.empty() ? x : parts_.norm(x, a_.norm, prefix_ + name, width);
  }

  Expr linear(Expr x, int64_t inputs, const std::string& name, int64_t outputs, bool has_bias) {
    return parts_.linear(x, inputs, {{prefix_ + name, outputs, has_bias}}, a_.is_transposed);
  }

  Expr add_layer(Expr x, size_t index) {
    const Layer& layer = a_.layers[index];
    Expr y = norm(x, names_.input_norm, a_.width);
    y = layer.taps > 0 ? convolution(y, index) : attention(y, index);
    x = x + scaled(norm(y, names_.attention_output_norm, a_.width), a_.residual_scale);
    y = norm(x, names_.mlp_norm, a_.width);
    y = layer.has_experts ? mix_experts(parts_, a_, prefix_, y) : mlp(y);
    return x + scaled(norm(y, names_.mlp_output_norm, a_.width), a_.residual_scale);
  }

  /// Normalizes and rotates each head of queries or keys.
  Value* prepare_heads(Expr x, int64_t heads, const std::string& norm_name, const Layer& layer) {
    if (!norm_name.empty()) {
      x = norm(x.reshape({0, 0, heads, a_.head_size}), norm_name, a_.head_size)
              .reshape({0, 0, heads * a_.head_size});
    }
    if (rotations_.empty()) return x;
    const auto [cos, sin] = rotations_[layer.angles];
    const int64_t size = 2 * std::ssize(a_.angles[layer.angles].frequencies);
    return parts_.node("RotaryEmbedding", {x, cos, sin},
                       {{"num_heads", heads}, {"rotary_embedding_dim", size}})[0];
  }

  Expr attention(Expr x, size_t index) {
    const Layer& layer = a_.layers[index];
    const Ints widths = {a_.heads * a_.head_size, a_.key_heads * a_.head_size,
                         a_.key_heads * a_.head_size};
    std::vector<LinearModule> modules;
    for (size_t i = 0; i < names_.qkv.size(); ++i) {
      const int64_t outputs = names_.qkv.size() == 1 ? widths[0] + 2 * widths[1] : widths[i];
      modules.push_back({prefix_ + names_.qkv[i], outputs, a_.has_qkv_bias});
    }
    Values qkv = parts_.split(parts_.linear(x, a_.width, modules, a_.is_transposed), widths);
    qkv[0] = prepare_heads(b_(qkv[0]), a_.heads, names_.query_norm, layer);
    qkv[1] = prepare_heads(b_(qkv[1]), a_.key_heads, names_.key_norm, layer);
    CachedAttentionPart part = {.past = text("past_key_values.{}.{{}}", index),
                                .present = text("present.{}.{{}}", index),
                                .heads = a_.heads,
                                .key_heads = a_.key_heads,
                                .head_size = a_.head_size,
                                .scale = a_.attention_scale,
                                .cap = a_.attention_cap,
                                .window = layer.window};
    if (a_.has_sinks) part.sinks = parts_.numbers(prefix_ + "self_attn.sinks", {a_.heads});
    return linear(parts_.attend(qkv, part, last_slots_, total_), widths[0], names_.attention_output,
                  a_.width, a_.has_output_bias);
  }

  /// A causal convolution lies between two gates.
  Expr convolution(Expr x, size_t index) {
    const int64_t width = a_.width;
    const int64_t taps = a_.layers[index].taps;
    const bool has_bias = a_.has_convolution_bias;
    const Values thirds =
        parts_.split(linear(x, width, "conv.in_proj", 3 * width, has_bias), {width, width, width});
    const std::vector<DeclaredDim> state = {"batch_size", width, taps - 1};
    const Values results = parts_.node(
        "com.microsoft.CausalConvWithState",
        {(b_(thirds[0]) * b_(thirds[2])).transpose({0, 2, 1}),
         parts_.numbers(prefix_ + "conv.conv.weight", {width, 1, taps}),
         has_bias ? static_cast<Value*>(parts_.numbers(prefix_ + "conv.conv.bias", {width}))
                  : nullptr,
         parts_.input(text("past.{}.conv", index), parts_.dtype(), state)},
        {}, 2);
    parts_.output(text("present.{}.conv", index), results[1], state);
    return linear(b_(thirds[1]) * b_(results[0]).transpose({0, 2, 1}), width, "conv.out_proj",
                  width, has_bias);
  }

  Expr mlp(Expr x) {
    const auto widen = [&](const std::string& name, int64_t times) {
      return linear(x, a_.width, name, times * a_.mlp_width, a_.has_mlp_bias);
    };
    Values branches;
    if (names_.gate == names_.up) {
      branches = parts_.split(widen(names_.up, 2), {a_.mlp_width, a_.mlp_width});
    } else {
      if (!names_.gate.empty()) branches.push_back(widen(names_.gate, 1));
      branches.push_back(widen(names_.up, 1));
    }
    Expr y = Parts::activate(b_(branches[0]), a_.activation);
    if (branches.size() > 1) y = y * b_(branches[1]);
    return linear(y, a_.mlp_width, names_.down, a_.width, a_.has_mlp_bias);
  }

  const Architecture& a_;
  const ModuleNames& names_;
  Parts parts_;
  Builder& b_;
  /// The names of the current layer's modules start with this.
  std::string prefix_;
  Value* last_slots_ = nullptr;
  Value* total_ = nullptr;
  /// Holds the cosines and sines for each of the architecture's angles.
  std::vector<std::pair<Value*, Value*>> rotations_;
};

class DecoderFamily final : public Family {
 public:
  explicit DecoderFamily(Architecture architecture) : a_(std::move(architecture)) {}

  Json describe() const override {
    Json inputs = Json::Object{{"input_ids", "input_ids"},
                               {"attention_mask", "attention_mask"},
                               {"position_ids", "position_ids"},
                               {"past_key_names", "past_key_values.%d.key"},
                               {"past_value_names", "past_key_values.%d.value"}};
    Json outputs = Json::Object{{"logits", "logits"},
                                {"present_key_names", "present.%d.key"},
                                {"present_value_names", "present.%d.value"}};
    Json decoder = Json::Object{{"filename", "model.onnx"},
                                {"head_size", a_.head_size},
                                {"hidden_size", a_.width},
                                {"num_attention_heads", a_.heads},
                                {"num_hidden_layers", a_.layers.size()},
                                {"num_key_value_heads", a_.key_heads}};
    if (const int64_t taps = std::ranges::max(a_.layers, {}, &Layer::taps).taps; taps > 0) {
      Json::List types;
      for (const Layer& layer : a_.layers)
        types.emplace_back(layer.taps > 0 ? "conv" : "full_attention");
      decoder.set("layer_types", types);
      decoder.set("conv_cache_size", taps - 1);
      inputs.set("past_conv_names", "past.%d.conv");
      outputs.set("present_conv_names", "present.%d.conv");
    }
    decoder.set("inputs", inputs);
    decoder.set("outputs", outputs);
    return Json::Object{{"type", a_.type},
                        {"vocab_size", a_.vocabulary},
                        {"context_length", a_.context_length},
                        {"decoder", decoder}};
  }

  Model build(std::string_view, const WeightFiles& weights,
              const GraphStyle& style) const override {
    return DecoderGraph(a_, weights, style).build();
  }

 private:
  Architecture a_;
};

}  // namespace

std::shared_ptr<const Family> decoder_family(Architecture architecture) {
  return std::make_shared<DecoderFamily>(std::move(architecture));
}

}  // namespace onward::generation
