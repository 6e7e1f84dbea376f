#include "ort_api/plug_ins/known_gaps.h"

#include <algorithm>
#include <array>

namespace onward::ort {
namespace {

struct Gap {
  std::string_view op;
  std::string_view what;
  bool (*applies)(const Node&);
};

bool scatters_a_mean(const Node& node) { return node.string("reduction") == "mean"; }

/// The newest opsets allow these, and a kernel that was written for an earlier one cannot know.
constexpr auto kOfAnyKernel = std::to_array<Gap>({
    {"Gemm", "operands that are not matrices",
     [](const Node& node) { return node.input(0)->rank() != 2 || node.input(1)->rank() != 2; }},
    {"ScatterElements", "a mean", scatters_a_mean},
    {"ScatterND", "a mean", scatters_a_mean},
    {"ScatterND", "int32 indices",
     [](const Node& node) { return node.input(1)->dtype() != DType::kInt64; }},
});

/// ONNX's cases found these in version 0.5.0.
constexpr auto kOfWebGpu = std::to_array<Gap>({
    {"AveragePool", "dilations",
     [](const Node& node) {
       return std::ranges::any_of(node.ints("dilations"), [](int64_t d) { return d > 1; });
     }},
    {"AveragePool", "counting the padding with ceil_mode",
     [](const Node& node) { return node.flag("ceil_mode") && node.flag("count_include_pad"); }},
    {"BatchNormalization", "training", [](const Node& node) { return node.flag("training_mode"); }},
    {"Conv", "groups in three dimensions",
     [](const Node& node) { return node.input(1)->rank() == 5 && node.integer("group") > 1; }},
    {"DequantizeLinear", "codes of this type",
     [](const Node& node) {
       constexpr std::array kTypes = {DType::kInt4, DType::kUInt4, DType::kInt8, DType::kUInt8,
                                      DType::kInt32};
       return std::ranges::count(kTypes, node.input(0)->dtype()) == 0;
     }},
    {"MaxPool", "the output Indices",
     [](const Node& node) { return node.outputs().size() > 1 || node.flag("storage_order"); }},
    {"Pad", "wrapping", [](const Node& node) { return node.string("mode") == "wrap"; }},
    {"Pow", "an exponent of another type",
     [](const Node& node) { return node.input(0)->dtype() != node.input(1)->dtype(); }},
    {"ReduceLogSumExp", "large inputs, which overflow", [](const Node&) { return true; }},
    {"Resize", "antialiasing", [](const Node& node) { return node.flag("antialias"); }},
});

std::string_view find_gap(std::span<const Gap> gaps, const Node& node) {
  const auto gap = std::ranges::find_if(
      gaps, [&](const Gap& each) { return node.is(each.op) && each.applies(node); });
  return gap != gaps.end() ? gap->what : std::string_view();
}

}  // namespace

std::string_view known_gap(std::string_view provider, const Node& node) {
  const std::string_view general = find_gap(kOfAnyKernel, node);
  return general.empty() && provider == "WebGpuExecutionProvider" ? find_gap(kOfWebGpu, node)
                                                                  : general;
}

}  // namespace onward::ort
