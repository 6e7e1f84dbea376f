// The sessions of a model that generates.
#pragma once

#include "generation/model/config.h"
#include "generation/model/step_layout.h"

namespace onward::generation {

using ModelInputs = std::map<std::string, Tensor>;

/// A LanguageModel is immutable.
class LanguageModel {
 public:
  using Loader = FunctionRef<Model(const std::filesystem::path&)>;

  LanguageModel(Config config, Loader load, SessionConfig session);

  const Config& config() const { return config_; }
  const StepLayout& layout() const { return layout_; }
  const Session& step() const { return *step_; }
  /// Returns null if the model is a decoder alone.
  const Session* encoder() const { return encoder_.get(); }
  /// Returns whether a prompt is the encoder's input.
  bool encodes_prompt() const { return encoder_ != nullptr && !config_.transcribes(); }
  /// Runs the encoder on rows of tokens or on spectrograms, and returns the layout's memories.
  ModelInputs encode(const Tensor& source, const RunOptions& options) const;

  /// Returns how many tokens have logits, or INT32_MAX if the model's files do not say.
  int64_t vocabulary_size() const { return vocab_size_; }
  /// Returns whether a sequence of this length is read with the model's other rotary angles.
  bool is_long(int64_t length) const {
    return config_.short_context > 0 && length > config_.short_context;
  }
  /// Returns the number that kAdaptersInput has for the adapter of this name, or for none.
  int64_t adapter_number(const std::string& name) const;
  /// Throws unless each is a token of the model's.
  void check_tokens(std::span<const int64_t> tokens, std::string_view role = "each token") const;

 private:
  void load_decoder(Loader load, const SessionConfig& session);
  void load_encoder(Loader load, const SessionConfig& session);

  Config config_;
  StepLayout layout_;
  std::unique_ptr<Session> step_;
  std::unique_ptr<Session> encoder_;
  /// This turns the encoder's result into each layer's keys and values, if the encoder does not.
  std::unique_ptr<Session> projections_;
  int64_t vocab_size_ = 0;
};

}  // namespace onward::generation
