#include "frontend/options.h"

#include "onnx/upgrade.h"
#include "ops/registry.h"
#include "providers/builtin.h"
#ifdef ONWARD_TRAINING
#include "training/gradient_model.h"
#endif

namespace onward::frontend {

const std::shared_ptr<const OpRegistry>& builtin_ops() {
#ifdef ONWARD_TRAINING
  static const auto ops = training::with_gradient_operator(standard_ops());
  return ops;
#else
  return standard_ops();
#endif
}

void Options::add_operators(const std::vector<UserOperator>& more) {
  std::vector<UserOperator> all = operators;
  all.insert(all.end(), more.begin(), more.end());
  with_user_operators(builtin_ops(), all);
  for (const UserOperator& user : more) {
    require(!onnx::is_replaced_on_import(user.full_name()),
            "the operator {} exists already; give yours a domain of its own", user.full_name());
  }
  operators = std::move(all);
}

void Options::set_threads(int64_t count) {
  constexpr int64_t kMaxThreads = 4096;
  require(count >= 0 && count <= kMaxThreads, "expected from 0 to {} threads, got {}", kMaxThreads,
          count);
  session.threads = static_cast<int>(count);
}

void Options::set_memory_limit(size_t bytes) {
  session.memory = bytes > 0
                       ? std::make_shared<Arena>(host_device(), Arena::Limit{bytes, "memory_limit"})
                       : nullptr;
}

onnx::LoadOptions Options::load_options() const {
  onnx::LoadOptions complete = load;
  complete.ops = with_user_operators(builtin_ops(), operators);
  complete.logger = session.logger;
  return complete;
}

Model Options::load_model(const onnx::Source& source) const {
  const Arena::Scope scope(session.memory);
  Model model = onnx::load_model(source, load_options());
#ifdef ONWARD_TRAINING
  training::expand_gradient_nodes(model);
#endif
  return model;
}

SessionConfig Options::session_config() const {
  SessionConfig config = session;
  config.providers =
      provider_registry().create(providers, session.strict_providers, session.logger);
  if (!operators.empty())
    config.providers.insert(config.providers.begin(), user_operator_provider(operators));
  return config;
}

Strings provider_names(const Session& session) {
  Strings names;
  for (const auto& provider : session.environment().providers()) {
    if (!provider->features().is_internal) names.emplace_back(provider->name());
  }
  return names;
}

}  // namespace onward::frontend
