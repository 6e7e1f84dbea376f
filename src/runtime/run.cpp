#include "runtime/run.h"

#include <algorithm>

namespace onward {
namespace {

/// A poll may have to wait 5 ms for Python's lock.
constexpr std::chrono::milliseconds kPollPeriod(100);

}  // namespace

Environment::Environment(Providers providers, int threads, Logger logger)
    : providers_(std::move(providers)),
      threads_(threads > 0 ? threads : default_thread_count()),
      logger_(std::move(logger)),
      arenas_{std::make_shared<Arena>(host_device())} {
  require(!providers_.empty() && providers_.back()->device() == host_device(),
          "the last provider must be the CPU's");
  for (const auto& provider : providers_) {
    const auto it = std::ranges::find(arenas_, provider->device(), &Arena::device);
    provider_devices_.push_back(static_cast<int>(it - arenas_.begin()));
    if (it == arenas_.end()) arenas_.push_back(std::make_shared<Arena>(provider->device()));
  }
}

ProviderFeatures Environment::features(int device) const {
  ProviderFeatures common;
  for (size_t i = 0; i < providers_.size(); ++i) {
    if (provider_devices_[i] != device) continue;
    common.memory_pattern &= providers_[i]->features().memory_pattern;
    common.concurrent_runs &= providers_[i]->features().concurrent_runs;
  }
  return common;
}

Run::Run(const Environment& environment, RunOptions options)
    : environment_(environment), options_(std::move(options)), team_(environment.threads()) {
  if (options_.poll) next_poll_ = Profile::Clock::now() + kPollPeriod;
  if (options_.poll || options_.terminate != nullptr)
    team_.set_checkpoint([this] { throw_if_terminated(); });
}

Stream& Run::stream(Device& device) {
  for (const auto& [owner, stream] : streams_) {
    if (owner == &device) return *stream;
  }
  return *streams_.emplace_back(&device, device.create_stream()).second;
}

void Run::synchronize() {
  for (const auto& entry : streams_) entry.second->synchronize();
}

std::optional<RandomStream> Run::own_random_stream() {
  if (!options_.random) return std::nullopt;
  const auto [seed, step] = options_.random->bits(random_streams_++);
  return RandomStream{seed, step};
}

void Run::throw_if_terminated() {
  if (is_committed_) return;
  if (options_.terminate != nullptr && options_.terminate->load(std::memory_order_relaxed)) {
    fail(ErrorCode::kFail, "the run was stopped, because its terminate flag is set");
  }
  if (!options_.poll || Profile::Clock::now() < next_poll_) return;
  options_.poll();
  next_poll_ = Profile::Clock::now() + kPollPeriod;
}

void Run::record(const Node* node, const Shape& shape, double flops,
                 Profile::Clock::time_point start) {
  synchronize();
  Profile::Event event{
      "", "Copy", "", shape, flops, start - profile()->origin, Profile::Clock::now() - start};
  if (node != nullptr) {
    event.node = node->name;
    event.op = node->op().short_name();
    event.provider = environment_.providers()[node->provider]->name();
  }
  profile()->events.push_back(std::move(event));
}

Tensor DynamicCall::allocate(DType dtype, Shape shape) const {
  return run.environment().arena(Environment::kHost).tensor(dtype, std::move(shape));
}

}  // namespace onward
