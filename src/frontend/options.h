// From a model's file and all that a user asks for, to a session. Each language's binding starts
// here.
#pragma once

#include "onnx/onnx.h"
#include "runtime/registry.h"
#include "runtime/session.h"
#include "runtime/user_operators.h"

namespace onward::frontend {

struct Options {
  /// By name, in order of preference. The CPU's is last, whether or not it is named.
  ProviderRegistry::Wanted providers;
  std::vector<UserOperator> operators;
  /// Its `ops` and `logger` are filled in from the rest.
  onnx::LoadOptions load;
  /// Likewise its `providers`.
  SessionConfig session;

  /// Throws, and adds none, if one could never be used.
  void add_operators(const std::vector<UserOperator>& more);
  void set_threads(int64_t count);
  /// 0 for none. All that is made with these options, or with copies of them, shares it.
  void set_memory_limit(size_t bytes);

  onnx::LoadOptions load_options() const;
  Model load_model(const onnx::Source& source) const;
  SessionConfig session_config() const;
};

/// All but users' own.
const std::shared_ptr<const OpRegistry>& builtin_ops();

/// Those that the user can name.
Strings provider_names(const Session& session);

}  // namespace onward::frontend
