#include "ort_api/plug_ins/type_parameters.h"

#include <algorithm>
#include <array>

namespace onward::ort {
namespace {

/// The inputs' parameters come before the ">", and the outputs' after it. The last of each repeats,
/// and "-" is a fixed type. An operator that is not listed has "T" throughout. A test checks the
/// list against ONNX's and onnxruntime's schemas.
using Listing = std::pair<std::string_view, std::string_view>;
constexpr auto kTypeParameters = std::to_array<Listing>({
    {"AffineGrid", "T1 T2 > T1"},
    {"And", "T T > T1"},
    {"ArgMax", "T > -"},
    {"ArgMin", "T > -"},
    {"Attention", "T1 T1 T2 U T1 T2 - > T1 T1 T2 T1"},
    {"BatchNormalization", "T T1 T1 T2 T2 > T T2 T2"},
    {"Bernoulli", "T1 > T2"},
    {"BitCast", "T1 > T2"},
    {"BlackmanWindow", "T1 > T2"},
    {"Cast", "T1 > T2"},
    {"CastLike", "T1 T2 > T2"},
    {"CenterCropPad", "T Tind > T"},
    {"Col2Im", "T - - > T"},
    {"Compress", "T T1 > T"},
    {"ConstantOfShape", "T1 > T2"},
    {"ConvInteger", "T1 T2 T1 T2 > T3"},
    {"CumProd", "T T2 > T"},
    {"CumSum", "T T2 > T"},
    {"DFT", "T1 T2 - > T1"},
    {"DequantizeLinear", "T1 T2 T1 > T3"},
    {"DequantizePacked", "- > T"},
    {"Dropout", "T T1 T2 > T T2"},
    {"DynamicQuantizeLinear", "T1 > T2 - T2"},
    {"Equal", "T T > T1"},
    {"Expand", "T - > T"},
    {"EyeLike", "T1 > T2"},
    {"GRU", "T T T T T1 T > T T"},
    {"Gather", "T Tind > T"},
    {"GatherElements", "T Tind > T"},
    {"GatherND", "T Tind > T"},
    {"Greater", "T T > T1"},
    {"GreaterOrEqual", "T T > T1"},
    {"GridSample", "T1 T2 > T1"},
    {"GroupedMatMul", "T T Tind T > T"},
    {"HammingWindow", "T1 > T2"},
    {"HannWindow", "T1 > T2"},
    {"Identity", "V > V"},
    {"ImageDecoder", "T1 > T2"},
    {"IsInf", "T1 > T2"},
    {"IsNaN", "T1 > T2"},
    {"LSTM", "T T T T T1 T T T > T T T"},
    {"LayerNormalization", "T T T > T U U"},
    {"Less", "T T > T1"},
    {"LessOrEqual", "T T > T1"},
    {"LinearAttention", "T T T S T T > T S S"},
    {"MatMulInteger", "T1 T2 T1 T2 > T3"},
    {"MaxPool", "T > T I"},
    {"MaxUnpool", "T1 T2 T2 > T1"},
    {"MelWeightMatrix", "T1 T1 T1 T2 T2 > T3"},
    {"Multinomial", "T1 > T2"},
    {"NegativeLogLikelihoodLoss", "T Tind T > T"},
    {"NonMaxSuppression", "- - - - - > -"},
    {"NonZero", "T > -"},
    {"OneHot", "T1 T2 T3 > T3"},
    {"Or", "T T > T1"},
    {"Pack", "T > TStorage"},
    {"Pad", "T - T Tind > T"},
    {"Pow", "T T1 > T"},
    {"QLinearConv", "T1 - T1 T2 - T2 - T3 T4 > T3"},
    {"QLinearMatMul", "T1 TS T1 T2 TS T2 TS T3 > T3"},
    {"QuantizeLinear", "T1 T2 T3 > T3"},
    {"RMSNormalization", "T V > V"},
    {"RNN", "T T T T T1 T > T T"},
    {"RandomNormalLike", "T1 > T2"},
    {"RandomUniformLike", "T1 > T2"},
    {"ReduceL1", "T - > T"},
    {"ReduceL2", "T - > T"},
    {"ReduceLogSum", "T - > T"},
    {"ReduceLogSumExp", "T - > T"},
    {"ReduceMax", "T - > T"},
    {"ReduceMean", "T - > T"},
    {"ReduceMin", "T - > T"},
    {"ReduceProd", "T - > T"},
    {"ReduceSum", "T - > T"},
    {"ReduceSumSquare", "T - > T"},
    {"RegexFullMatch", "T1 > T2"},
    {"Reshape", "T - > T"},
    {"Resize", "T1 T2 - - > T1"},
    {"ReverseSequence", "T - > T"},
    {"RoiAlign", "T1 T1 T2 > T1"},
    {"RotaryEmbedding", "T T T M > T"},
    {"STFT", "T1 T2 T1 T2 > T1"},
    {"Scan", "V > V"},
    {"Scatter", "T Tind T > T"},
    {"ScatterElements", "T Tind T > T"},
    {"ScatterND", "T Tind T > T"},
    {"Shape", "T > T1"},
    {"Size", "T > T1"},
    {"Slice", "T Tind Tind Tind Tind > T"},
    {"SoftmaxCrossEntropyLoss", "T Tind T > T T"},
    {"Split", "T - > T"},
    {"Squeeze", "T - > T"},
    {"StringNormalizer", "- > -"},
    {"StringSplit", "T1 > T2 T3"},
    {"TensorScatter", "T T - > T"},
    {"TfIdfVectorizer", "T > T1"},
    {"Tile", "T T1 > T"},
    {"TopK", "T - > T I"},
    {"Trilu", "T - > T"},
    {"Unique", "T > T - - -"},
    {"Unpack", "TStorage - > T"},
    {"Unsqueeze", "T - > T"},
    {"Upsample", "T - > T"},
    {"Where", "B T T > T"},
    {"Xor", "T T > T1"},
    {"com.microsoft.MatMulNBits", "T1 T2 T1 T3 T4 T1 > T1"},
});

void bind_operands(const Values& operands, std::string_view parameters,
                   std::vector<BoundType>& bound) {
  for (const Value* operand : operands) {
    const size_t end = parameters.find(' ');
    if (operand != nullptr) bound.push_back({parameters.substr(0, end), operand->dtype()});
    if (end != std::string_view::npos) parameters.remove_prefix(end + 1);
  }
}

}  // namespace

std::vector<BoundType> bind_type_parameters(const Node& node) {
  const auto* const listing = std::ranges::find(kTypeParameters, node.op().name, &Listing::first);
  const std::string_view both = listing != kTypeParameters.end() ? listing->second : "T > T";
  const size_t arrow = both.find('>');
  std::vector<BoundType> bound;
  bind_operands(node.inputs(), both.substr(0, arrow > 0 ? arrow - 1 : 0), bound);
  bind_operands(node.outputs(), both.substr(arrow + 2), bound);
  return bound;
}

}  // namespace onward::ort
