// The sessions of a model that generates.
#pragma once

#include "generation/step_graph.h"

namespace onward::generation {

/// Immutable, so any number of generators may share it.
class LanguageModel {
 public:
  using Loader = FunctionRef<Model(const std::filesystem::path&)>;

  LanguageModel(Config config, Loader load, SessionConfig session);

  const Config& config() const { return config_; }
  const StepLayout& layout() const { return layout_; }
  const Session& step() const { return *step_; }
  /// Returns null if the model is a decoder alone.
  const Session* encoder() const { return encoder_.get(); }
  /// Returns the session that turns the encoder's result into each layer's keys and values, or null
  /// if none is needed.
  const Session* projections() const { return projections_.get(); }

  /// Returns the most tokens of a row that a step can take.
  int64_t max_step() const { return max_step_; }
  /// Throws unless each is a token of the model's.
  void check_tokens(std::span<const int64_t> tokens, std::string_view role = "each token") const;

 private:
  void load_encoder(Loader load, const SessionConfig& session);
  bool takes_several_tokens() const;

  Config config_;
  StepLayout layout_;
  std::unique_ptr<Session> step_;
  std::unique_ptr<Session> encoder_;
  std::unique_ptr<Session> projections_;
  int64_t vocab_size_ = 0;
  int64_t max_step_ = INT32_MAX;
};

}  // namespace onward::generation
