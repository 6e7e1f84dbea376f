#include "generation/model/config.h"

#include <algorithm>

#include "base/system/path.h"
#include "generation/model/model_search.h"

namespace onward::generation {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOwnConfig = "genai_config.json";
constexpr const char* kExportConfig = "config.json";
constexpr const char* kGenerationConfig = "generation_config.json";

bool is_file(const fs::path& path) {
  std::error_code unused;
  return fs::is_regular_file(path, unused);
}

bool has_config(const fs::path& folder) {
  return is_file(folder / kOwnConfig) || is_file(folder / kExportConfig);
}

bool has_safetensors(const fs::path& folder) {
  return is_file(folder / kWeightsFile) || is_file(folder / kShardIndex);
}

Strings onnx_files(const fs::path& folder) {
  Strings names;
  for (const char* inner : {"", "onnx/"}) {
    std::error_code unused;
    for (const auto& entry : fs::directory_iterator(folder / inner, unused)) {
      if (entry.path().extension() == ".onnx")
        names.push_back(inner + to_utf8(entry.path().filename()));
    }
  }
  std::ranges::sort(names);
  return names;
}

/// Reads an export's config.json, in which the text model's settings may be nested.
Json read_export_config(const fs::path& folder) {
  Json all = read_json_object(folder / kExportConfig);
  const Json inner = all["text_config"];
  for (const auto& [key, value] : inner.members()) all.set(key, value);
  return all;
}

/// As in transformers, config.json has a say only where there is no generation_config.json.
Json read_transformers_search(const fs::path& folder) {
  if (is_file(folder / kGenerationConfig))
    return search_in_generation_config(read_json_object(folder / kGenerationConfig));
  return is_file(folder / kExportConfig) ? search_in_model_config(read_export_config(folder))
                                         : Json::Object();
}

/// Translates config.json and generation_config.json into the form of genai_config.json. The search
/// options that they name are left to `read_transformers_search`.
Json translate_export(const fs::path& folder) {
  Json all = read_export_config(folder);
  if (is_file(folder / kGenerationConfig))
    all.merge_patch(read_json_object(folder / kGenerationConfig));
  const auto first_of = [&](std::initializer_list<const char*> keys) {
    const auto* key = std::ranges::find_if(
        keys, [&](const char* each) { return !all[each].is_null() && all[each] != HUGE_VAL; });
    return key != keys.end() ? all[*key] : Json();
  };
  Json model = Json::Object{
      {"type", all["model_type"]},
      {"context_length", first_of({"max_position_embeddings", "n_positions", "max_seq_len",
                                   "seq_length", "n_ctx", "max_target_positions"})},
      {"decoder",
       Json::Object{{"head_size", first_of({"head_dim", "d_kv"})},
                    {"hidden_size", first_of({"hidden_size", "n_embd", "d_model"})},
                    {"num_attention_heads", first_of({"num_attention_heads", "n_head", "num_heads",
                                                      "decoder_attention_heads"})},
                    {"num_key_value_heads", all["num_key_value_heads"]}}}};
  for (const char* key : {"vocab_size", "bos_token_id", "eos_token_id", "pad_token_id",
                          "decoder_start_token_id", "original_max_position_embeddings"}) {
    model.set(key, all[key]);
  }
  // The positions of T5 and its kin are relative, so any length works. The one that they were
  // trained on only ends a sequence that nothing else limits.
  if (all["model_type"] == "t5" || all.contains("relative_attention_num_buckets")) {
    model.set("default_length", model["context_length"]);
    model.set("context_length", {});
  }
  return Json::Object{{"model", model}};
}

/// A folder that has both kinds of weights is read from its ONNX files, unless the overlay asks for
/// what only the safetensors can give.
bool reads_safetensors(const fs::path& folder, const JsonField& overlay) {
  const std::string variant = overlay["variant"].string_or("");
  if (variant != kSafetensors && !overlay["quantize"]) {
    return variant.empty() && has_safetensors(folder) && onnx_files(folder).empty() &&
           !is_file(folder / kOwnConfig);
  }
  require(
      has_safetensors(folder) && (variant.empty() || variant == kSafetensors),
      "expected {} and no other variant, since only safetensors can be converted or quantized as "
      "they load; name the original model",
      kWeightsFile);
  return true;
}

/// Takes the sizes and the names from the family, which knows the defaults of its config.json.
Json translate_family(const fs::path& folder, const Family& family) {
  Json model = family.describe();
  const Json translated = translate_export(folder);
  for (const char* key :
       {"type", "bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"})
    model.set(key, translated["model"][key]);
  // The graph itself says whether it has a short context.
  model.set("original_max_position_embeddings", 0);
  return Json::Object{{"model", model}};
}

/// Returns the settings for a decoder that is named by its file. An export's other files lie beside
/// it.
Json files_beside(const fs::path& decoder) {
  Json model;
  model.set("decoder", Json::Object{{"filename", to_utf8(decoder)}});
  const std::string name = to_utf8(decoder.filename());
  for (const std::string_view stem :
       {"decoder_model_merged", "decoder_with_past_model", "decoder_model"}) {
    if (!name.starts_with(stem)) continue;
    const auto add = [&](const char* role, const char* own_stem) {
      const fs::path path = decoder.parent_path() / utf8_path(own_stem + name.substr(stem.size()));
      if (is_file(path)) model.set(role, Json::Object{{"filename", to_utf8(path)}});
    };
    add("embedding", "embed_tokens");
    add("encoder", "encoder_model");
    if (model.contains("encoder") && stem == "decoder_with_past_model")
      add("first_decoder", "decoder_model");
    break;
  }
  return Json::Object{{"model", model}};
}

ModelFiles files_of(const JsonField& all, const fs::path& folder) {
  const JsonField model = all["model"];
  const std::string variant = all["variant"].string_or("");
  if (!model["decoder"]["filename"] || (!variant.empty() && variant != kSafetensors))
    return choose_files(onnx_files(folder), variant);
  return {model["decoder"]["filename"].string_or(""), model["encoder"]["filename"].string_or(""),
          model["first_decoder"]["filename"].string_or(""),
          model["embedding"]["filename"].string_or("")};
}

PortNames names_of(const JsonField& decoder) {
  const JsonField inputs = decoder["inputs"];
  const JsonField outputs = decoder["outputs"];
  PortNames names = {inputs["input_ids"].string_or("input_ids"),
                     inputs["attention_mask"].string_or("attention_mask"),
                     inputs["position_ids"].string_or("position_ids"),
                     outputs["logits"].string_or("logits")};
  for (const char* kind : {"_key_names", "_value_names", "_names"}) {
    names.caches.emplace_back(inputs[text("past{}", kind)].string_or(""),
                              outputs[text("present{}", kind)].string_or(""));
  }
  return names;
}

/// genai_config.json does not give the length of the short context, so the model's type decides it.
int64_t short_context_of(const JsonField& model) {
  const std::string type = model["type"].string_or("");
  const int64_t usual = type == "phi3" || type == "phimoe" ? 4096 : type == "phi3small" ? 8192 : 0;
  return model["original_max_position_embeddings"].integer_or(usual, 0);
}

DType cache_type_of(const JsonField& type) {
  const std::string name = type.string_or("");
  type.expect(!type || name == "float32" || name == "float16" || name == "bfloat16",
              "float32, float16 or bfloat16");
  return name == "float32"    ? DType::kFloat32
         : name == "float16"  ? DType::kFloat16
         : name == "bfloat16" ? DType::kBFloat16
                              : DType::kUndefined;
}

int bits_of(const JsonField& quantize) {
  const std::string name = quantize.string_or("");
  quantize.expect(!quantize || name == "int8" || name == "int4", "int8 or int4");
  return name == "int8" ? 8 : name == "int4" ? 4 : 0;
}

Config interpret(const Json& json, const fs::path& folder) {
  const JsonField all(json);
  const JsonField model = all["model"];
  const JsonField decoder = model["decoder"];
  const int64_t heads = decoder["num_attention_heads"].integer_or(0, 0);
  const int64_t width = decoder["hidden_size"].integer_or(0, 0);
  Config c = {.folder = folder,
              .files = files_of(all, folder),
              .names = names_of(decoder),
              .type = model["type"].string_or(""),
              .context_length = model["context_length"].integer_or(INT32_MAX, 1),
              .short_context = short_context_of(model),
              .threads = decoder["session_options"]["intra_op_num_threads"].integer_or(0, 0, 4096),
              .vocab_size = model["vocab_size"].integer_or(0, 0),
              .key_heads = decoder["num_key_value_heads"].integer_or(heads, 0),
              .head_size = decoder["head_size"].integer_or(heads > 0 ? width / heads : 0, 0),
              .bos = model["bos_token_id"].integer_or(0, -1),
              .eos = read_tokens(model["eos_token_id"]),
              .cache_type = cache_type_of(all["cache"]["type"]),
              .cache_size = all["cache"]["size"].integer_or(0, 1, int64_t{1} << 53),
              .json = json.dump()};
  c.bits = bits_of(all["quantize"]);
  if (c.bits > 0 && c.cache_type == DType::kUndefined && c.files.encoder.empty())
    c.cache_type = DType::kFloat16;
  c.pad = model["pad_token_id"].integer_or(-1, -1);
  if (!model["eos_token_id"] && c.pad >= 0) c.eos = {c.pad};
  if (c.pad < 0) c.pad = c.eos.empty() ? 0 : c.eos[0];
  c.decoder_start = model["decoder_start_token_id"].integer_or(c.bos, 0);
  return c;
}

/// Returns the options of transformers' files, changed by `own`, which is the "search" of a
/// genai_config.json, and then by each overlay's.
SearchOptions search_of(Json inherited, const Json& own, const std::vector<Json>& overlays,
                        const JsonField& model) {
  Json named = Json::Object{{"search", own}};
  for (const Json& overlay : overlays) named.merge_patch(overlay);
  const JsonField given = JsonField(named)["search"];
  // A value that is replaced need not be valid.
  for (const auto& [key, value] : given.json().members()) {
    if (!value.is_null()) inherited.erase(key);
  }
  SearchOptions search = SearchOptions().with_known(JsonField(inherited));
  search.maximum_origin = search.minimum_origin = Origin::kModel;
  search = search.with_known(given);
  const int64_t context = model["context_length"].integer_or(INT32_MAX, 1);
  if (search.max_length == 0 && search.max_new_tokens < 0)
    search.max_length = model["default_length"].integer_or(0, 1);
  search.max_length = search.max_length > 0 ? std::min(search.max_length, context) : context;
  return search;
}

}  // namespace

ModelFiles choose_files(const Strings& names, const std::string& variant) {
  const auto find = [&](std::initializer_list<const char*> stems) -> std::string {
    for (const char* stem : stems) {
      for (const char* folder : {"", "onnx/"}) {
        std::string name = text("{}{}{}{}.onnx", folder, stem, variant.empty() ? "" : "_", variant);
        if (std::ranges::count(names, name) > 0) return name;
      }
    }
    return {};
  };
  ModelFiles files = {
      find({"model", "decoder_model_merged", "decoder_with_past_model", "decoder_model"}),
      find({"encoder_model"}),
      {},
      find({"embed_tokens"})};
  if (files.decoder == find({"decoder_with_past_model"}) && !files.encoder.empty())
    files.first_decoder = find({"decoder_model"});
  if (!files.decoder.empty()) return files;

  Strings models;
  std::ranges::copy_if(names, std::back_inserter(models),
                       [](const auto& name) { return name.ends_with(".onnx"); });
  if (models.size() == 1 && variant.empty()) return {models[0]};
  if (models.empty()) {
    fail(ErrorCode::kNoSuchFile,
         "it has no ONNX file; make one with `optimum-cli export onnx`. A language model may also "
         "come as {}, with no variant",
         kWeightsFile);
  }
  fail(ErrorCode::kNoSuchFile, "it has no model{}{}.onnx; choose a variant, or a file, from {}",
       variant.empty() ? "" : "_", variant, join(models));
}

Config read_config(const fs::path& path, const Strings& overlays) {
  const auto read = [&] {
    fs::path folder = path;
    if (is_file(path)) {
      folder = fs::absolute(path).parent_path();
      if (!has_config(folder) && has_config(folder.parent_path())) folder = folder.parent_path();
    }
    if (!has_config(folder)) {
      std::error_code unused;
      if (!fs::exists(path, unused)) fail(ErrorCode::kNoSuchFile, "there is no such folder");
      fail(ErrorCode::kNoSuchFile, "it has neither {} nor {}; name the folder of the whole export",
           kOwnConfig, kExportConfig);
    }
    std::vector<Json> patches;
    Json all_patches = Json::Object();
    for (const std::string& overlay : overlays)
      all_patches.merge_patch(patches.emplace_back(Json::parse_object(overlay, "the overlay")));
    const bool names_decoder = is_file(path) && path.extension() != ".safetensors";
    if (is_file(path) && !names_decoder) all_patches.set("variant", kSafetensors);
    require(!names_decoder || !all_patches.contains("quantize"),
            "only safetensors can be quantized as they load; name the original model");
    std::shared_ptr<const Family> family;
    if (!names_decoder && reads_safetensors(folder, JsonField(all_patches)))
      family = Family::of(read_json_object(folder / kExportConfig));

    const bool is_built = !family && is_file(folder / kOwnConfig);
    Json json = family     ? translate_family(folder, *family)
                : is_built ? read_json_object(folder / kOwnConfig)
                           : translate_export(folder);
    if (names_decoder) json.merge_patch(files_beside(fs::absolute(path)));
    const Json own = json["search"];
    const Json chosen =
        without_builders_constants(own, JsonField(json)["model"]["context_length"].json());
    for (const Json& patch : patches) json.merge_patch(patch);

    Config config = interpret(json, folder);
    config.family = std::move(family);
    const JsonField adapters = JsonField(all_patches)["adapters"];
    adapters.expect(!adapters || (adapters.json().is_object() && !adapters.json().contains("")),
                    "an object from names to folders");
    for (const auto& entry : adapters.json().members())
      config.adapters.emplace_back(entry.first, utf8_path(adapters[entry.first].string_or("")));
    Json inherited = read_transformers_search(folder);
    config.limits_length = inherited.contains("max_length") || inherited.contains("max_new_tokens");
    config.search = search_of(inherited, own, patches, JsonField(json)["model"]);
    if (!inherited.contains("early_stopping")) inherited.set("early_stopping", false);
    config.original_search = search_of(inherited, chosen, patches, JsonField(json)["model"]);
    if (!is_built) config.search = config.original_search;
    return config;
  };
  return with_context(read, [&] { return text("cannot load '{}'", to_utf8(path)); });
}

}  // namespace onward::generation
