#include "frontend/training.h"

#include "base/system/path.h"
#include "providers/builtin.h"

#ifdef ONWARD_GENERATION
#include "generation/model/conversion.h"
#endif

namespace onward::frontend {
namespace {

#ifdef ONWARD_GENERATION
training::ModelSource language_model_in(const std::filesystem::path& folder,
                                        const training::Settings& settings,
                                        const SessionConfig& session) {
  const Json overlay =
      settings.quantize ? Json::Object{{"quantize", *settings.quantize}} : Json::Object();
  const generation::Config config = generation::read_config(folder, {overlay.dump()});
  if (!config.files.encoder.empty()) {
    fail(ErrorCode::kNotImplemented,
         "'{}' has an encoder and a decoder, and only a decoder alone trains from its folder",
         to_utf8(folder));
  }
  if (!config.family) return {folder / utf8_path(config.files.decoder)};
  training::ModelSource source = {folder};
  for (const std::string& name : generation::weight_file_names(folder))
    source.files.push_back(std::filesystem::absolute(folder / utf8_path(name)));
  source.build = [config, session, trains_whole = !settings.lora] {
    onnx::ModelMessage message;
    generation::convert_to_export(config, session, [&](const Model& model, const std::string&) {
      message = onnx::export_model(model);
    });
    // The graph casts each weight to float32 anyway, and 16 bits would round small updates away.
    for (auto& [name, tensor] : message.graph.initializers) {
      if (trains_whole && training::can_be_weight(tensor.dtype()))
        tensor = tensor.cast(DType::kFloat32);
    }
    return message;
  };
  return source;
}
#else
training::ModelSource language_model_in(const std::filesystem::path&, const training::Settings&,
                                        const SessionConfig&) {
  fail(ErrorCode::kNotImplemented,
       "this Onward was built without generation, so it trains ONNX files and no folders");
}
#endif

}  // namespace

training::ModelSource model_to_train(const onnx::Source& source, const training::Settings& settings,
                                     const SessionConfig& session) {
  const auto* path = std::get_if<std::filesystem::path>(&source);
  std::error_code unused;
  if (path != nullptr && std::filesystem::is_directory(*path, unused))
    return language_model_in(*path, settings, session);
  require(!settings.quantize,
          "only safetensors can be quantized as they load; name the original model");
  return {source};
}

SessionConfig trainer_config(const Options& options, const training::Settings& settings) {
  if (!settings.parallel) return options.session_config();
  const int local_rank = training::Job::join(settings.parallel->timeout)->local_rank();
  Options own = options;
  for (auto& [name, given] : own.providers) {
    const size_t devices = provider_registry().status(name).devices.size();
    if (devices > 1) given.try_emplace("device_id", std::to_string(local_rank % devices));
  }
  return own.session_config();
}

}  // namespace onward::frontend
