#include "frontend/options.h"

#include <algorithm>
#include <sstream>

#include "base/system/os.h"
#include "onnx/upgrade.h"
#include "ops/registry.h"
#include "providers/builtin.h"
#ifdef ONWARD_TRAINING
#include "training/gradient_model.h"
#endif

namespace onward::frontend {
namespace {

/// The process is warned only once, since the cause is the same for all its sessions.
void warn_of_missing_precision(const SessionConfig& config, Warn warn) {
  static std::atomic<bool> has_warned = false;
  if (has_precision(config) || has_warned) return;
  warn(
      "precision 'bf16' needs a CPU with bfloat16 instructions (AVX-512 BF16, or Arm's BF16); "
      "models run in fp32 here");
  has_warned = true;
}

void disable_rules_named_in_environment(SessionConfig& config) {
  std::string list = os::environment("ONWARD_DISABLE_RULES");
  std::ranges::replace(list, ',', ' ');
  std::istringstream names(list);
  for (std::string name; names >> name;) config.disabled_rules.insert(name);
}

}  // namespace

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

void Options::set_config_entry(const std::string& key, const std::string& value) {
  check_config_entry(key, value);
  config_entries[key] = value;
}

void Options::set_threads(int64_t count) {
  constexpr int64_t kMaxThreads = 4096;
  require(count >= 0 && count <= kMaxThreads, "expected from 0 to {} threads, got {}", kMaxThreads,
          count);
  session.threads = static_cast<int>(count);
}

void Options::set_memory_limit(size_t bytes) {
  memory_limit = bytes;
  session.memory = bytes > 0
                       ? std::make_shared<Arena>(host_device(), Arena::Limit{bytes, "memory_limit"})
                       : nullptr;
}

Options Options::resolved(Warn warn) const {
  Options own = *this;
  apply_config_entries(own);
  disable_rules_named_in_environment(own.session);
  own.providers = choose_providers(own.providers, own.session.strict_providers, warn);
  own.set_memory_limit(memory_limit);
  if (own.session.precision != Precision::kFloat32)
    warn_of_missing_precision(own.session_config(), warn);
  return own;
}

onnx::LoadOptions Options::load_options() const {
  onnx::LoadOptions complete = load;
  complete.ops = with_user_operators(builtin_ops(), operators);
  complete.logger = session.logger;
  return complete;
}

Model Options::load_model(const onnx::Source& source) const {
  const Arena::Scope scope(session.memory);
  onnx::LoadOptions complete = load_options();
  // A user's operator may have a kernel for each of several opsets.
  if (std::ranges::any_of(operators, [](const auto& user) { return user.prepare != nullptr; }))
    complete.ops =
        with_user_operators(builtin_ops(), operators, onnx::read_metadata(source).opsets);
  Model model = onnx::load_model(source, complete);
#ifdef ONWARD_TRAINING
  training::expand_gradient_nodes(model);
#endif
  return model;
}

SessionConfig Options::session_config() const {
  SessionConfig config = session;
  config.providers = provider_registry().create(providers);
  if (!operators.empty())
    config.providers.insert(config.providers.begin(),
                            user_operator_provider(operators, {session.logger, config_entries}));
  return config;
}

void save_optimized_model(const onnx::Source& source, Options options,
                          const std::filesystem::path& target) {
  // This work gets a limit of its own, beside that of any session made from the same options.
  options.set_memory_limit(options.memory_limit);
  Model model = options.load_model(source);
  optimize_model(model, options.session_config());
  onnx::save_model(model, target, options.save);
}

}  // namespace onward::frontend
