#include "generation/families/family.h"

#include "generation/families/architecture.h"
#include "generation/families/whisper.h"

namespace onward::generation {
namespace {

constexpr std::pair<std::string_view, Architecture (*)(const Settings&)> kDecoderFamilies[] = {
    {"gemma2", gemma2},      {"gemma3", gemma3_with_images},
    {"gemma3_text", gemma3}, {"gpt2", gpt2},
    {"gpt_oss", gpt_oss},    {"granite", granite},
    {"lfm2", lfm2},          {"llama", llama},
    {"mistral", mistral},    {"phi3", phi3},
    {"qwen2", qwen2},        {"qwen3", qwen3},
    {"qwen3_moe", qwen3_moe}};

/// These keys change the result in any family.
void refuse_general_settings(const Settings& settings) {
  const Json& config = settings.json();
  const Json& quantization = config["quantization_config"];
  const bool has_mxfp4 =
      config["model_type"] == "gpt_oss" && quantization["quant_method"] == "mxfp4";
  settings.refuse("quantization_config", !quantization.is_null() && !has_mxfp4);
  settings.refuse("quantization", !config["quantization"].is_null());
  settings.refuse("per_layer_config", !config["per_layer_config"].members().empty());
  settings.refuse("is_causal", config["is_causal"] == false);
  const auto generates = [](const Json& name) {
    const std::string text = name.dump();
    return std::ranges::any_of(std::array{"CausalLM", "LMHead", "ConditionalGeneration"},
                               [&](auto part) { return text.find(part) != std::string::npos; });
  };
  const Json::List& classes = config["architectures"].items();
  settings.refuse("architectures", !classes.empty() && std::ranges::none_of(classes, generates));
}

}  // namespace

std::shared_ptr<const Family> Family::of(const Json& config) {
  const Settings settings(config);
  const std::string type = settings["model_type"].string_or("");
  const auto* known =
      std::ranges::find_if(kDecoderFamilies, [&](auto each) { return each.first == type; });
  if (known == std::end(kDecoderFamilies) && type != "whisper") {
    Strings names;
    for (const auto& each : kDecoderFamilies) names.emplace_back(each.first);
    fail(ErrorCode::kNotImplemented,
         "it has no ONNX file, and its 'model_type' is '{:.80}', while Onward reads safetensors of "
         "{} and whisper; export it with `optimum-cli export onnx`, or find an export of it",
         type, join(names));
  }
  refuse_general_settings(settings);
  return type == "whisper" ? whisper(settings) : decoder_family(known->second(settings));
}

}  // namespace onward::generation
