#include "quantization/rewriting.h"

#include <cmath>
#include <set>

#include "base/numbers/block_rounding.h"
#include "ops/decomposition.h"
#include "ops/linear/experts.h"
#include "ops/quantized/block_quantization.h"
#include "passes/queries.h"

namespace onward::quantization {
namespace {

class LayerWriter {
 public:
  LayerWriter(Draft& draft, WeightCodes& codes) : draft_(draft), codes_(codes) {}

  void write(size_t number, Form form) {
    const Layer& layer = codes_.layers()[number];
    Node& node = draft_[layer.node];
    Builder b(draft_[layer.graph], &node);
    const Place place = {b, layer, node, number, form};
    switch (form) {
      case Form::kStatic:
        return replace_product(place, static_product(place));
      case Form::kDynamic:
        return replace_product(
            place, layer.kind == Layer::Kind::kConv ? dynamic_conv(place) : dynamic_matmul(place));
      case Form::kByteWeights:
        return b.graph().set_input(node, layer.slot, dequantized_weights(place));
      case Form::kBlocks4:
      case Form::kBlocks8:
        return b.graph().replace_uses(draft_[layer.result()->producer()].output(), blocks(place));
      case Form::kFloat16:
      case Form::kNarrowWeights:
        return narrow_weights(place);
      case Form::kOriginal:
        return;
    }
  }

  /// Has the residual Adds beside convolutions read the codes too, if nothing else needs the
  /// floats. Those then never exist.
  void share_codes() {
    Graph& graph = draft_.graph();
    graph.erase_dead_nodes();
    for (const auto& [x, rounded] : rounded_inputs_) {
      const Node* quantize = rounded->producer()->input(0)->producer();
      const auto needs_floats = [&](const Use& use) {
        return use.node != quantize && !use.node->is("Add") && !use.node->op().is(kReadsShape);
      };
      if (!conv_inputs_.contains(x) || x->is_graph_output() ||
          std::ranges::any_of(x->uses(), needs_floats)) {
        continue;
      }
      for (const Use& use : std::vector(x->uses())) {
        if (use.node != quantize) graph.set_input(*use.node, use.input, rounded);
      }
    }
  }

 private:
  struct Place {
    Builder& b;
    const Layer& layer;
    Node& node;
    size_t number;
    Form form;
  };

  /// Layers that share a tensor share its constant.
  Expr constant(const Place& at, const Tensor& tensor, std::string_view role) {
    Value*& value = constants_[{&at.b.graph(), tensor.bytes(), tensor.shape()}];
    if (value == nullptr)
      value = at.b.graph().add_constant(tensor, text("{}.{}", at.layer.name(), role));
    return at.b(value);
  }

  Expr dequantized_weights(const Place& at) {
    const auto& [codes, scales] = codes_.of(at.number, at.form);
    const Expr weights = at.b.op("DequantizeLinear",
                                 {constant(at, codes, "codes"), constant(at, scales, "scales"),
                                  at.b.constant(Tensor::zeros(DType::kInt8, scales.shape()))},
                                 {{"axis", at.layer.kind == Layer::Kind::kMatMul ? 1 : 0}});
    const Shape shape = at.node.input(at.layer.slot)->facts.static_shape().value();
    return shape == codes.shape() ? weights : weights.reshape(shape);
  }

  /// The nodes go straight after the value's own, so that any of its readers may take them.
  static Value* rounded(Graph& graph, Value* x, const InputCoding& coding) {
    Builder b(graph, x->producer() != nullptr ? graph.next(*x->producer()) : graph.first());
    b.name_nodes(x->name);
    const Expr scale = b.scalar(DType::kFloat32, coding.scale);
    const Expr zero = b.scalar(DType::kUInt8, coding.zero);
    return b.op("DequantizeLinear", {b.op("QuantizeLinear", {x, scale, zero}), scale, zero});
  }

  Value* static_input(const Place& at) {
    Graph& graph = at.b.graph();
    const InputCoding& coding = codes_.input_coding(at.number);
    Value* x = at.node.input(0);
    if (at.layer.kind == Layer::Kind::kConv) conv_inputs_.insert(x);
    const auto known = std::ranges::find(rounded_inputs_, x, &std::pair<Value*, Value*>::first);
    if (known != rounded_inputs_.end() &&
        known->second->producer()->input(1)->scalar() == coding.scale) {
      return known->second;
    }
    // The largest code is the code of the largest number, and pooling bytes is faster.
    Node* pool = x->produced_by("MaxPool");
    if (pool != nullptr && has_one_reader(*x) && has_one_reader(*pool->input(0)))
      graph.set_input(*pool, 0, rounded(graph, pool->input(0), coding));
    return rounded_inputs_.emplace_back(x, rounded(graph, x, coding)).second;
  }

  /// A convolution's bias is in 32-bit codes, as runtimes that fuse it expect.
  Value* static_conv_bias(const Place& at) {
    const std::vector<float>& bias = codes_.bias(at.number, at.form);
    if (bias.empty()) return nullptr;
    const Tensor scales = codes_.of(at.number, at.form).scales.clone();
    std::vector<int32_t> steps;
    for (float& scale : scales.span<float>()) {
      scale *= codes_.input_coding(at.number).scale;
      const float count = scale > 0 ? bias[steps.size()] / scale : 0;
      // Weights that another layer shares have had their scales chosen for that one's bias.
      if (std::abs(count) > 0x1p30F) return at.b.constant(Tensor::of(bias));
      steps.push_back(static_cast<int32_t>(std::lround(count)));
    }
    return at.b.op("DequantizeLinear", {at.b.constant(Tensor::of(steps)), at.b.constant(scales)},
                   {{"axis", 0}});
  }

  Expr static_product(const Place& at) {
    Values inputs = {static_input(at), dequantized_weights(at)};
    if (at.layer.kind == Layer::Kind::kConv) inputs.push_back(static_conv_bias(at));
    return at.b(at.b.copy(at.node, inputs).output());
  }

  /// Each row of the input has its own scale, so an outlier harms only its own token, and a result
  /// does not depend on the rest of its batch.
  Expr dynamic_matmul(const Place& at) {
    constexpr double kLargestCode = 127;
    Builder& b = at.b;
    const Expr x = b(at.node.input(0));
    const Expr middle = b.scalar(DType::kUInt8, 128);
    auto& [input, steps] = row_codes_[x];
    if (input == nullptr) {
      const Expr peaks = x.then("Abs").reduce("ReduceMax", {-1}).with("Max", x.like(1e-30));
      steps = peaks / kLargestCode;
      input = b.op("QuantizeLinear", {x / b(steps), x.like(1), middle});
    }
    const auto& [codes, scales] = codes_.of(at.number, at.form);
    const Expr sums = b.op("MatMulInteger", {input, constant(at, codes, "codes"), middle});
    return sums.cast(DType::kFloat32) * constant(at, scales, "scales") * b(steps);
  }

  Expr dynamic_conv(const Place& at) {
    Builder& b = at.b;
    const auto& [codes, scales] = codes_.of(at.number, at.form);
    Shape per_channel(codes.rank() - 1, 1);
    per_channel[0] = scales.size();
    const Values input = b.node("DynamicQuantizeLinear", {at.node.input(0)}, {}, 3);
    const Expr sums = b.op("ConvInteger", {input[0], constant(at, codes, "codes"), input[2]},
                           at.node.attributes());
    const Expr y =
        sums.cast(DType::kFloat32) * (b(input[1]) * b.constant(scales.reshaped(per_channel)));
    const std::vector<float>& bias = codes_.bias(at.number, at.form);
    return bias.empty() ? y : y + b.constant(Tensor::of(bias, per_channel));
  }

  /// A convolution's `y` has its bias already.
  void replace_product(const Place& at, Expr y) {
    Value* old = at.node.output();
    const std::vector<float>& bias = codes_.bias(at.number, at.form);
    if (at.layer.kind == Layer::Kind::kMatMul && !bias.empty()) {
      const Node* add = at.layer.bias_node();
      if (add != nullptr) old = draft_[add].output();
      y = y + at.b.constant(Tensor::of(bias));
    }
    at.b.graph().replace_uses(old, y);
  }

  Expr blocks(const Place& at) {
    Builder& b = at.b;
    const int bits = at.form == Form::kBlocks4 ? 4 : 8;
    if (at.layer.kind == Layer::Kind::kExperts) return block_experts(at, bits);
    const Codes& own = codes_.of(at.number, at.form);
    const Expr codes = constant(at, own.codes, "codes");
    const Expr scales = constant(at, own.scales, "scales");
    const ops::StoredMatrix& matrix = at.layer.matrix();
    if (at.layer.kind == Layer::Kind::kMatMul)
      return ops::multiply_blocks(b(at.node.input(0)), codes, scales, matrix.depth(), bits);
    const Expr indices = b(at.node.input(1));
    const Expr levels = ops::gather(codes, indices).cast(DType::kFloat32) - 128;
    const int64_t width = round_up(matrix.depth(), kRoundedBlock);
    const Expr rows = (levels * ops::gather(scales, indices).unsqueeze({-1}))
                          .reshape_to(b.concat({indices.dims(), b.ints({width})}));
    return width == matrix.depth() ? rows : rows.slice(-1, 0, matrix.depth());
  }

  Expr block_experts(const Place& at, int bits) {
    Values inputs = {at.node.input(0), at.node.input(1)};
    for (size_t stack = 0; stack < at.layer.matrices.size(); ++stack) {
      const auto& [codes, scales] = codes_.of(at.number, at.form, stack);
      const Shape shape = at.node.input(2 + 2 * stack)->facts.static_shape().value();
      const auto stacked = [&](const Tensor& rows) {
        return rows.reshaped({shape[0], shape[1], rows.size() / shape[0] / shape[1]});
      };
      inputs.insert(inputs.end(),
                    {constant(at, stacked(codes), "codes"), constant(at, stacked(scales), "scales"),
                     at.node.input(3 + 2 * stack)});
    }
    Attributes attributes = at.node.attributes();
    attributes.insert(
        attributes.end(),
        {{"expert_weight_bits", bits}, {"block_size", kRoundedBlock}, {"accuracy_level", 4}});
    return at.b.op(ops::kQuantizedMoE, inputs, std::move(attributes));
  }

  /// Returns the value, made of constants of this type instead of its own.
  Expr narrowed(const Place& at, Value* value, DType dtype) {
    if (const Tensor* tensor = value->constant()) {
      const Tensor& narrow = codes_.narrowed(*tensor, dtype);
      Value*& known = constants_[{&at.b.graph(), narrow.bytes(), narrow.shape()}];
      if (known == nullptr) known = at.b.graph().add_constant(narrow, value->name);
      return at.b(known).cast(value->dtype());
    }
    const Node& node = *value->producer();
    Values inputs;
    for (Value* input : node.inputs()) {
      const Expr own = narrowed(at, input, dtype);
      const Node* cast = node.is("Cast") ? own->produced_by("Cast") : nullptr;
      inputs.push_back(cast != nullptr ? cast->input(0) : own);
    }
    return at.b(at.b.copy(node, inputs).output());
  }

  void narrow_weights(const Place& at) {
    const DType dtype =
        codes_.job().format == Format::kBFloat16 ? DType::kBFloat16 : DType::kFloat16;
    Graph& graph = at.b.graph();
    if (at.layer.kind == Layer::Kind::kTable) {
      const Expr wide = narrowed(at, at.node.input(0), dtype);
      const Node* cast = wide->produced_by("Cast");
      const Expr rows =
          ops::gather(cast != nullptr ? at.b(cast->input(0)) : wide, at.node.input(1));
      return graph.replace_uses(draft_[at.layer.result()->producer()].output(),
                                rows.cast(DType::kFloat32));
    }
    for (size_t i = 0; i < at.layer.matrices.size(); ++i) {
      const size_t slot = at.layer.slot + 2 * i;
      graph.set_input(at.node, slot, narrowed(at, at.node.input(slot), dtype));
    }
  }

  Draft& draft_;
  WeightCodes& codes_;
  std::map<std::tuple<const Graph*, const void*, Shape>, Value*> constants_;
  /// Pairs each input of a static product with what is dequantized from its codes.
  std::vector<std::pair<Value*, Value*>> rounded_inputs_;
  std::set<const Value*> conv_inputs_;
  /// Holds the codes of each input of a dynamic MatMul, and the steps of their rows.
  std::map<const Value*, std::pair<Value*, Value*>> row_codes_;
};

}  // namespace

void rewrite_layers(Draft& draft, WeightCodes& codes, std::span<const Form> forms) {
  LayerWriter writer(draft, codes);
  for (size_t i = 0; i < forms.size(); ++i) {
    if (draft.has(codes.layers()[i].node)) writer.write(i, forms[i]);
  }
  writer.share_codes();
}

}  // namespace onward::quantization
