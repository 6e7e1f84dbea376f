#include "generation/language_model.h"

#include <cmath>

#include "base/system/path.h"
#include "generation/decoder.h"
#include "generation/port_names.h"

namespace onward::generation {
namespace {

std::filesystem::path path_of(const Config& config, const std::string& file) {
  return config.folder / utf8_path(file);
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

  if (!config_.files.encoder.empty()) {
    load_encoder(load, session);
    max_step_ = 1;
  } else if (layout_.may_take_one_token && !takes_several_tokens()) {
    session.logger.write(Severity::kWarning,
                         "the decoder '{}' takes one token at a time, so long prompts are slow; a "
                         "newer export would mend that",
                         config_.files.decoder);
    max_step_ = 1;
  }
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

/// Such an export may fail, or silently let tokens see later ones. Only trying tells.
bool LanguageModel::takes_several_tokens() const {
  const Ints tokens = {1 % vocab_size_, 7 % vocab_size_, 3 % vocab_size_, 11 % vocab_size_,
                       5 % vocab_size_};
  const auto logits_by = [&](int64_t chunk) {
    return Decoder(*this, chunk).logits({tokens}, {}).to_doubles();
  };
  const std::vector<double> expected = logits_by(1);
  try {
    const std::vector<double> actual = logits_by(3);
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      error += std::abs(actual.at(i) - expected[i]);
      size += std::abs(expected[i]);
    }
    return error <= 1e-4 * size;
  } catch (const Error&) {
    return false;
  }
}

void LanguageModel::check_tokens(std::span<const int64_t> tokens, std::string_view role) const {
  for (const int64_t token : tokens) {
    require(token >= 0 && token < vocab_size_,
            "expected {} to be from 0 to {}, got {}; is the tokenizer this model's?", role,
            vocab_size_ - 1, token);
  }
}

}  // namespace onward::generation
