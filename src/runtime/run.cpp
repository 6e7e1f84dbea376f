#include "runtime/run.h"

#include <algorithm>

#include "base/system/os.h"

namespace onward {
namespace {

/// A poll may have to wait 5 ms for Python's lock.
constexpr std::chrono::milliseconds kPollPeriod(100);

}  // namespace

Environment::Environment(Providers providers, int threads, Logger logger,
                         std::shared_ptr<Arena> host)
    : providers_(std::move(providers)),
      threads_(threads > 0 ? threads : default_thread_count()),
      logger_(std::move(logger)),
      arenas_{host ? std::move(host) : std::make_shared<Arena>(host_device())} {
  require(!providers_.empty() && providers_.back()->device() == host_device(),
          "the last provider must be the CPU's");
  has_memory_pattern_.push_back(Arena::kSharesBlocks);
  for (const auto& provider : providers_) {
    const ProviderFeatures features = provider->features();
    const size_t device =
        std::ranges::find(arenas_, provider->device(), &Arena::device) - arenas_.begin();
    if (device == arenas_.size()) {
      arenas_.push_back(std::make_shared<Arena>(provider->device(), features.memory_limit));
      has_memory_pattern_.push_back(true);
      has_one_queue_.push_back(features.has_one_queue);
      replays_.push_back(false);
    }
    if (features.replays) replays_[device] = true;
    provider_devices_.push_back(static_cast<int>(device));
    if (!features.memory_pattern) has_memory_pattern_[device] = false;
    if (!features.concurrent_runs) turns_.push_back(&provider->turn());
  }
  std::ranges::sort(turns_);
}

Arena* Environment::arena_on(const Device& device) const {
  const auto it = std::ranges::find_if(
      arenas_, [&](const auto& arena) { return arena->device().get() == &device; });
  return it != arenas_.end() ? it->get() : nullptr;
}

std::vector<std::unique_lock<std::mutex>> Environment::take_turns() const {
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(turns_.size());
  for (std::mutex* turn : turns_) locks.emplace_back(*turn);
  return locks;
}

Run::Run(const Environment& environment, RunOptions options)
    : environment_(environment), options_(std::move(options)), team_(environment.threads()) {
  if (options_.poll) next_poll_ = os::coarse_time() + kPollPeriod;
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
  std::exception_ptr first;
  for (const auto& entry : streams_) {
    try {
      entry.second->synchronize();
    } catch (...) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
  in_transit_.clear();
}

void Run::check() {
  for (const auto& entry : streams_) entry.second->check();
}

Tensor Run::transfer(const Tensor& source, Device& device) {
  Arena* arena = environment_.arena_on(device);
  if (arena == nullptr || source.dtype() == DType::kString)
    return source.copy_to(device.shared_from_this());
  const auto start = Profile::Clock::now();
  Tensor copy = arena->tensor(source.dtype(), source.shape());
  if (source.size() == 0) return copy;
  if (copy.is_on_host() == source.is_on_host()) {
    copy.copy_from(source);
  } else if (copy.is_on_host()) {
    stream(source.device())
        .queue_download(in_transit_.emplace_back(copy).bytes(), source.address(), copy.byte_size());
  } else {
    stream(device).upload(in_transit_.emplace_back(copy).address(), source.bytes(),
                          copy.byte_size());
  }
  if (profile() != nullptr) record(nullptr, copy.shape(), 0, start);
  return copy;
}

std::optional<RandomStream> Run::own_random_stream() {
  if (!options_.random) return std::nullopt;
  const auto [seed, step] = options_.random->bits(random_streams_++);
  return RandomStream{seed, step};
}

std::array<uint32_t, 2> Run::random_key() {
  const auto own = own_random_stream();
  const uint64_t bits = (own ? *own : next_random_stream()).bits(0)[0];
  return {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32)};
}

void Run::throw_if_terminated() {
  if (is_committed_) return;
  if (options_.terminate != nullptr && options_.terminate->load(std::memory_order_relaxed)) {
    fail(ErrorCode::kFail, "the run was stopped, because its terminate flag is set");
  }
  if (!options_.poll || os::coarse_time() < next_poll_) return;
  options_.poll();
  next_poll_ = os::coarse_time() + kPollPeriod;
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
    event.work = std::exchange(profile()->current, {});
  }
  profile()->events.push_back(std::move(event));
}

Tensor DynamicCall::allocate(DType dtype, Shape shape) const {
  return run.environment().arena(Environment::kHost).tensor(dtype, std::move(shape));
}

}  // namespace onward
