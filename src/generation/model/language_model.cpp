#include "generation/model/language_model.h"

#include "base/system/path.h"
#include "generation/model/contiguous_step.h"
#include "generation/model/export_edits.h"
#include "generation/model/paged_step.h"
#include "generation/model/port_names.h"

namespace onward::generation {
namespace {

std::filesystem::path path_of(const Config& config, const std::string& file) {
  return config.folder / utf8_path(file);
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
  Model model = load(path_of(config_, config_.files.decoder));
  SessionConfig stepping = session;
  layout_ = with_context([&] { return make_step(model, config_, stepping); },
                         [&] { return text("cannot generate with '{}'", config_.files.decoder); });
  const Dim scores = model.graph->outputs()[0]->dim(-1);
  vocab_size_ = scores.is_constant()     ? scores.value()
                : config_.vocab_size > 0 ? config_.vocab_size
                                         : INT32_MAX;
  step_ = std::make_unique<Session>(std::move(model), std::move(stepping));
  if (!config_.files.encoder.empty()) load_encoder(load, session);
}

/// Of the decoder that takes no past, only the projections of the encoder's result are kept. The
/// other decoder then starts from an empty past, and no weights are held twice.
void LanguageModel::load_encoder(Loader load, const SessionConfig& session) {
  check_tokens({&config_.decoder_start, 1}, "'decoder_start_token_id'");
  Model encoder = load(path_of(config_, config_.files.encoder));
  require_port(encoder.inputs, "input_ids", "input");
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

void LanguageModel::check_tokens(std::span<const int64_t> tokens, std::string_view role) const {
  for (const int64_t token : tokens) {
    require(token >= 0 && token < vocab_size_,
            "expected {} to be from 0 to {}, got {}; is the tokenizer this model's?", role,
            vocab_size_ - 1, token);
  }
}

}  // namespace onward::generation
