#include "frontend/options.h"

#include "onnx/upgrade.h"
#include "ops/registry.h"
#include "providers/builtin.h"

namespace onward::frontend {

void Options::add_operators(const std::vector<UserOperator>& more) {
  std::vector<UserOperator> all = operators;
  all.insert(all.end(), more.begin(), more.end());
  with_user_operators(standard_ops(), all);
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

Model Options::load_model(const onnx::Source& source) const {
  onnx::LoadOptions complete = load;
  complete.ops = with_user_operators(standard_ops(), operators);
  complete.logger = session.logger;
  return onnx::load_model(source, complete);
}

SessionConfig Options::session_config() const {
  SessionConfig config = session;
  config.providers = builtin_providers().create(providers);
  if (!operators.empty())
    config.providers.insert(config.providers.begin(), user_operator_provider(operators));
  return config;
}

bool has_precision(const SessionConfig& config) {
  return config.precision == Precision::kFloat32 ||
         std::ranges::any_of(config.providers, [](const auto& provider) {
           return provider->features().bf16_products;
         });
}

Strings provider_names(const Session& session) {
  Strings names;
  for (const auto& provider : session.environment().providers()) {
    if (provider->name() != kUserProviderName) names.emplace_back(provider->name());
  }
  return names;
}

}  // namespace onward::frontend
