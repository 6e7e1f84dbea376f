#include "generation/model/language_model.h"

#include "base/system/path.h"
#include "base/system/thread_pool.h"
#include "generation/model/contiguous_step.h"
#include "generation/model/export_edits.h"
#include "generation/model/paged_step.h"
#include "generation/model/port_names.h"
#include "generation/model/step_feeds.h"
#include "graph/ports.h"
#include "passes/stored_weights.h"

namespace onward::generation {
namespace {

std::filesystem::path path_of(const Config& config, const std::string& file) {
  return config.folder / utf8_path(file);
}

Model load_export(LanguageModel::Loader load, const std::filesystem::path& path,
                  const SessionConfig& session) {
  Model model = load(path);
  if (runs_on_host(session)) keep_weights_as_stored(*model.graph);
  return model;
}

StepLayout make_step(Model& model, const Config& config, SessionConfig& session) {
  const bool may_take_one_token = prepare_export(model, config, session);
  if (auto paged = make_paged_step(model, config, session)) return *std::move(paged);
  StepLayout layout = make_contiguous_step(model, config, session);
  layout.may_take_one_token |= may_take_one_token;
  for (const Cache& cache : layout.caches) {
    if (config.cache_type == DType::kUndefined || config.cache_type == cache.dtype) continue;
    session.logger.write(Severity::kWarning,
                         "the cache of '{}' cannot be paged, so it stays in {} and not in {}",
                         config.files.decoder, cache.dtype, config.cache_type);
    break;
  }
  return layout;
}

}  // namespace

LanguageModel::LanguageModel(Config config, Loader load, SessionConfig session)
    : config_(std::move(config)) {
  if (session.threads == 0) session.threads = static_cast<int>(config_.threads);
  const auto about = [&] { return text("cannot load '{}'", to_utf8(config_.folder)); };
  std::optional<WeightFiles> weights;
  if (config_.family) weights = with_context([&] { return WeightFiles(config_.folder); }, about);
  const auto graph_of = [&](const std::filesystem::path& path) {
    if (!weights) return load_export(load, path, session);
    GraphStyle style = {
        runs_on_host(session) ? GraphStyle::Target::kCpu : GraphStyle::Target::kDevice,
        config_.bits, session.threads > 0 ? session.threads : default_thread_count(),
        session.report_packed};
    if (preferred_provider(session.providers).features().prefers(weights->main_type()))
      style.activations = weights->main_type();
    return with_context(
        [&] { return config_.family->build(to_utf8(path.filename()), *weights, style); }, about);
  };
  load_decoder(graph_of, session);
  if (!config_.files.encoder.empty()) load_encoder(graph_of, session);
}

void LanguageModel::load_decoder(Loader load, const SessionConfig& session) {
  Model model = load(path_of(config_, config_.files.decoder));
  if (!config_.files.embedding.empty() && input_named(model, config_.names.tokens) == nullptr)
    prepend_embedding(model, load(path_of(config_, config_.files.embedding)));
  config_.short_context = find_short_context(model).value_or(config_.short_context);
  SessionConfig stepping = session;
  layout_ = with_context([&] { return make_step(model, config_, stepping); },
                         [&] { return text("cannot generate with '{}'", config_.files.decoder); });
  const Dim scores = model.graph->outputs()[0]->dim(-1);
  vocab_size_ = scores.is_constant()     ? scores.value()
                : config_.vocab_size > 0 ? config_.vocab_size
                                         : INT32_MAX;
  step_ = std::make_unique<Session>(std::move(model), std::move(stepping));
}

/// Of the decoder that takes no past, only the projections of the encoder's result are kept. The
/// other decoder then starts from an empty past, and no weights are held twice.
void LanguageModel::load_encoder(Loader load, const SessionConfig& session) {
  check_tokens({&config_.decoder_start, 1}, "'decoder_start_token_id'");
  Model encoder = load(path_of(config_, config_.files.encoder));
  if (!config_.transcribes()) require_port(encoder.inputs, "input_ids", "input");
  require(!encoder.outputs.empty(), "expected the encoder to have an output");
  encoder_ = std::make_unique<Session>(std::move(encoder), session);
  Strings missing;
  for (const auto& [name, source] : layout_.memories) {
    if (!source.empty() && std::ranges::count(encoder_->outputs(), source, &Port::name) == 0)
      missing.push_back(source);
  }
  if (missing.empty()) return;
  const ModelFiles& files = config_.files;
  Model first =
      load(path_of(config_, files.first_decoder.empty() ? files.decoder : files.first_decoder));
  choose_branch(first, false);
  keep_outputs(first, missing, session);
  projections_ = std::make_unique<Session>(std::move(first), session);
}

ModelInputs LanguageModel::encode(const Tensor& source, const RunOptions& options) const {
  require(encoder_ != nullptr && source.rank() >= 2,
          "expected a model with an encoder, and a batch");
  const Shape shape = {source.shape()[0], source.shape()[1]};
  ModelInputs results = {{kEncoderMask, Tensor::of(Ints(product(shape), 1), shape)}};
  const auto run = [&](const Session& session, const Feeds& feeds) {
    const std::vector<Datum> outputs = feeds.run(options);
    for (size_t i = 0; i < outputs.size(); ++i)
      results[session.outputs()[i].name] = outputs[i].tensor();
    results.try_emplace(kEncoderStates, outputs[0].tensor());
  };

  Feeds feeds(*encoder_);
  for (const char* name : {"input_ids", "input_features", "audio_features"})
    feeds.add(name, [&] { return source; });
  feeds.add("attention_mask", [&] { return results[kEncoderMask]; });
  run(*encoder_, feeds);
  if (projections_ != nullptr) {
    Feeds own(*projections_);
    for (const auto& result : results) own.add(result.first, [&] { return result.second; });
    own.add(config_.names.tokens, {shape[0], 1},
            [&](int64_t, int64_t) { return config_.decoder_start; });
    run(*projections_, own);
  }
  ModelInputs memories;
  for (const auto& [name, origin] : layout_.memories) {
    const auto found = results.find(origin.empty() ? name : origin);
    require(found != results.end(),
            "the decoder has the input '{}', which the encoder does not give", name);
    memories[name] = found->second;
  }
  return memories;
}

int64_t LanguageModel::adapter_number(const std::string& name) const {
  if (name.empty()) return 0;
  Strings names;
  for (const auto& adapter : config_.adapters) {
    names.push_back(text("'{}'", adapter.first));
    if (adapter.first == name) return std::ssize(names);
  }
  fail(ErrorCode::kInvalidArgument, "the model was loaded with no adapter '{}', but with {}", name,
       names.empty() ? "none; name it among the 'adapters'" : join(names));
}

void LanguageModel::check_tokens(std::span<const int64_t> tokens, std::string_view role) const {
  for (const int64_t token : tokens) {
    require(token >= 0 && token < vocab_size_,
            "expected {} to be from 0 to {}, got {}; is the tokenizer this model's?", role,
            vocab_size_ - 1, token);
  }
}

}  // namespace onward::generation
