#include "generation/model/conversion.h"

#include "base/system/thread_pool.h"
#include "generation/model/adapters.h"

namespace onward::generation {

void convert_to_export(const Config& config, const SessionConfig& session,
                       FunctionRef<void(const Model&, const std::string&)> save) {
  require(config.family != nullptr,
          "expected a model in safetensors, but this one is in ONNX already");
  WeightFiles weights(config.folder);
  const GraphStyle style = {GraphStyle::Target::kFile, config.bits,
                            session.threads > 0 ? session.threads : default_thread_count(),
                            session.report_packed};
  merge_adapter(config, weights, style.threads);
  for (const std::string& file : {config.files.decoder, config.files.encoder}) {
    if (!file.empty()) save(config.family->build(file, weights, style), file);
  }
}

std::string export_config(const Config& config) {
  Json model = config.family->describe();
  model.set("bos_token_id", std::max<int64_t>(config.bos, 0));
  model.set("pad_token_id", config.pad);
  model.set("eos_token_id", config.eos.empty() ? Json(config.pad) : Json(config.eos));
  // onnxruntime-genai refuses keys that it does not know. Onward finds the rest of the options in
  // generation_config.json.
  const Json options = Json::parse_object(config.original_search.to_json(), "the search options");
  Json search = Json::Object{{"max_length", config.context_length},
                             {"past_present_share_buffer", config.files.encoder.empty()}};
  for (const char* key : {"do_sample", "temperature", "top_k", "top_p", "repetition_penalty"})
    search.set(key, options[key]);
  return Json(Json::Object{{"model", model}, {"search", search}}).dump();
}

}  // namespace onward::generation
