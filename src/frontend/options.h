// All that a user can ask of a session, a trainer or a language model. Each binding fills in these
// options, and makes its object from what `resolved` returns.
#pragma once

#include "frontend/config_entries.h"
#include "frontend/providers.h"
#include "onnx/onnx.h"
#include "runtime/user_operators.h"

namespace onward::frontend {

struct Options {
  /// The providers are in order of preference. The CPU's is last, whether or not it is named.
  ProviderRegistry::Wanted providers;
  std::vector<UserOperator> operators;
  ConfigEntries config_entries;
  /// `load_options` fills in its `ops` and `logger`.
  onnx::LoadOptions load;
  /// `session_config` fills in its `providers`, and `set_memory_limit` its `memory`.
  SessionConfig session;
  size_t memory_limit = 0;

  // The rest only concerns an InferenceSession.

  /// Unless this is empty, the optimized model is saved there, as `save` says.
  std::filesystem::path optimized_model_path;
  onnx::SaveOptions save;
  bool enables_profiling = false;

  /// Throws, and adds none, if one could never be used.
  void add_operators(const std::vector<UserOperator>& more);
  /// Throws if Onward refuses the entry.
  void set_config_entry(const std::string& key, const std::string& value);
  void set_threads(int64_t count);
  /// All that is made with these options, or with copies of them, shares the limit. 0 is no limit.
  void set_memory_limit(size_t bytes);

  /// Returns a copy for one session, trainer or model. Its config entries have taken effect, its
  /// providers all work, and it has its memory limit to itself.
  Options resolved(Warn warn) const;

  onnx::LoadOptions load_options() const;
  Model load_model(const onnx::Source& source) const;
  SessionConfig session_config() const;
};

/// The registry of all operators but users' own.
const std::shared_ptr<const OpRegistry>& builtin_ops();

/// Applies the optimizations that hold on any device, and saves the model as standard ONNX.
void save_optimized_model(const onnx::Source& source, Options options,
                          const std::filesystem::path& target);

}  // namespace onward::frontend
