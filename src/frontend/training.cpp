#include "frontend/training.h"

#include "providers/builtin.h"

namespace onward::frontend {

SessionConfig trainer_config(const Options& options, const training::Settings& settings) {
  if (!settings.parallel) return options.session_config();
  const int local_rank = training::Job::join(settings.parallel->timeout)->local_rank();
  Options own = options;
  for (auto& [name, given] : own.providers) {
    const size_t devices = provider_registry().status(name).devices.size();
    if (devices > 1) given.try_emplace("device_id", std::to_string(local_rank % devices));
  }
  return own.session_config();
}

}  // namespace onward::frontend
