// PEFT's folders: adapter_config.json and adapter_model.safetensors.

#include <algorithm>
#include <cmath>
#include <set>

#include "adapters/adapter.h"
#include "base/memory/file.h"
#include "base/system/path.h"

namespace onward::adapters {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";
constexpr std::string_view kPeftPrefix = "base_model.model.";

[[noreturn]] void refuse_variant(std::string_view what) {
  fail(ErrorCode::kNotImplemented,
       "it has {}, and Onward reads plain LoRA alone; merge it into its model with PEFT's "
       "merge_and_unload",
       what);
}

/// Each of these settings changes what an adapter computes, or the weights under it.
void require_plain_lora(const Json& config) {
  if (config["peft_type"] != "LORA")
    refuse_variant("the 'peft_type' " + config["peft_type"].dump());
  for (const char* key :
       {"alora_invocation_tokens", "arrow_config", "layer_replication", "lora_bias",
        "target_parameters", "trainable_token_indices", "use_bdlora", "use_dora", "use_qalora"}) {
    const Json& value = config[key];
    if (value == true || !value.items().empty() || !value.members().empty())
      refuse_variant(text("the setting '{}'", key));
  }
  const Json& start = config["init_lora_weights"];
  if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    refuse_variant("the 'init_lora_weights' " + start.dump());
}

/// A key of 'alpha_pattern' is the end of a module's name.
double alpha_of(const JsonField& config, const std::string& module) {
  const JsonField patterns = config["alpha_pattern"];
  for (const auto& entry : patterns.json().members()) {
    std::string end = entry.first;
    std::erase(end, '\\');
    if (end.find_first_of("*+?|()[]{}$") != std::string::npos)
      refuse_variant("a regular expression in 'alpha_pattern'");
    if (("^" + module) == end || ("." + module).ends_with("." + end))
      return patterns[entry.first].number_or(0, 0);
  }
  return config["lora_alpha"].number_or(8, 0);
}

Tensor read_finite(const SafetensorsFile& file, const std::string& name) {
  const Tensor stored = file.tensor(name);
  require(is_float(stored.dtype()), "expected floats, got {}", stored.dtype());
  Tensor numbers = stored.clone().cast(DType::kFloat32);
  require(std::ranges::all_of(numbers.span<float>(), [](float x) { return std::isfinite(x); }),
          "it has a NaN or an infinity; train the adapter again");
  return numbers;
}

Adapter read_folder(const fs::path& folder) {
  std::error_code unused;
  if (!fs::exists(folder / kAdapterConfig, unused)) {
    fail(ErrorCode::kNoSuchFile,
         "expected a folder with {} and {}, as `onward train` and PEFT write", kAdapterConfig,
         kAdapterWeights);
  }
  const auto bytes = map_file(folder / kAdapterConfig);
  const Json json = Json::parse_object({static_cast<const char*>(bytes->handle()), bytes->size()},
                                       kAdapterConfig);
  require_plain_lora(json);
  const JsonField config(json);
  if (!fs::exists(folder / kAdapterWeights, unused)) {
    fail(ErrorCode::kNoSuchFile, "it has no {}; save it with PEFT's safe_serialization",
         kAdapterWeights);
  }
  const SafetensorsFile file(folder / kAdapterWeights);
  Adapter adapter = {.base_model = config["base_model_name_or_path"].string_or(""),
                     .is_for_language_model = json["task_type"] == "CAUSAL_LM",
                     .dropout = config["lora_dropout"].number_or(0, 0)};
  for (const std::string& key : file.names()) {
    const std::string name = key.substr(key.starts_with(kPeftPrefix) ? kPeftPrefix.size() : 0);
    const Tensor tensor = with_context([&] { return read_finite(file, key); },
                                       [&] { return text("the tensor '{}'", key); });
    const std::string module = name.substr(0, name.rfind(".lora_"));
    if (name == module + kFirstFactor) {
      adapter.modules[module].a = tensor;
    } else if (name == module + kSecondFactor) {
      adapter.modules[module].b = tensor;
    } else if (name == module) {
      adapter.weights[name] = tensor;
    } else {
      refuse_variant(text("the tensor '{}'", key));
    }
  }
  require(!adapter.modules.empty(), "it has no tensor whose name ends in '{}'", kFirstFactor);
  for (auto& [module, change] : adapter.modules) {
    require(change.a.rank() == 2 && change.b.rank() == 2 && change.rank() > 0 &&
                change.b.shape()[1] == change.rank(),
            "expected the module '{}' to have two matrices of one rank, got shapes {} and {}",
            module, change.a.shape(), change.b.shape());
    const auto rank = static_cast<double>(change.rank());
    change.scale =
        alpha_of(config, module) / (config["use_rslora"].flag_or(false) ? std::sqrt(rank) : rank);
  }
  return adapter;
}

/// PEFT's own configs have whole numbers here, and some of their readers need that.
Json alpha_in_json(const LowRank& change) {
  const double alpha = change.scale * static_cast<double>(change.rank());
  return std::abs(alpha - std::round(alpha)) < 1e-9 ? Json(std::llround(alpha)) : Json(alpha);
}

Json config_of(const Adapter& adapter) {
  const LowRank& usual = adapter.modules.begin()->second;
  Json::List targets;
  Json ranks = Json::Object();
  Json alphas = Json::Object();
  for (const auto& [name, change] : adapter.modules) {
    targets.emplace_back(name);
    if (change.rank() != usual.rank()) ranks.set(name, change.rank());
    if (alpha_in_json(change) != alpha_in_json(usual)) alphas.set(name, alpha_in_json(change));
  }
  std::set<std::string> whole;
  for (const auto& weight : adapter.weights)
    whole.insert(weight.first.substr(0, weight.first.rfind('.')));
  return Json::Object{
      {"peft_type", "LORA"},
      {"task_type", adapter.is_for_language_model ? Json("CAUSAL_LM") : Json()},
      {"base_model_name_or_path", adapter.base_model.empty() ? Json() : Json(adapter.base_model)},
      {"r", usual.rank()},
      {"lora_alpha", alpha_in_json(usual)},
      {"lora_dropout", adapter.dropout},
      {"rank_pattern", ranks},
      {"alpha_pattern", alphas},
      {"target_modules", targets},
      {"modules_to_save", whole.empty() ? Json() : Json(Strings(whole.begin(), whole.end()))},
      {"bias", "none"},
      {"inference_mode", true}};
}

}  // namespace

Adapter read_adapter(const fs::path& path) {
  const bool names_file = path.filename() == kAdapterConfig || path.filename() == kAdapterWeights;
  return with_context([&] { return read_folder(names_file ? path.parent_path() : path); },
                      [&] { return text("cannot load the adapter '{}'", to_utf8(path)); });
}

void write_adapter(const Adapter& adapter, const fs::path& folder) {
  std::error_code ignored;  // Writing there says what is wrong.
  fs::create_directories(folder, ignored);
  Tensors tensors;
  for (const auto& [name, tensor] : adapter.weights)
    tensors[text("{}{}", kPeftPrefix, name)] = tensor;
  for (const auto& [name, change] : adapter.modules) {
    tensors[text("{}{}{}", kPeftPrefix, name, kFirstFactor)] = change.a;
    tensors[text("{}{}{}", kPeftPrefix, name, kSecondFactor)] = change.b;
  }
  AtomicFile config(folder / kAdapterConfig);
  config.write(config_of(adapter).dump() + "\n");
  write_safetensors(tensors, Json::Object{{"format", "pt"}}, folder / kAdapterWeights);
  config.commit();
}

}  // namespace onward::adapters
