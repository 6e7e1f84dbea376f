#include "providers/dml/device/device.h"

#include "base/error.h"

namespace onward::dml {
namespace {

/// A model has tens of different operators for each shape of its inputs. Plans hold on to theirs.
constexpr size_t kMostCached = 2048;

}  // namespace

// DirectML rounds a tensor's size up to a multiple of 4.
void* DmlDevice::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return engine_->allocate(round_up(static_cast<int64_t>(std::max<size_t>(bytes, 1)), kAlignment));
}

void DmlDevice::free(void* handle, size_t) noexcept {
  const std::lock_guard lock(mutex_);
  engine_->free(handle);
}

std::unique_ptr<Stream> DmlDevice::create_stream() { return std::make_unique<DmlStream>(*this); }

std::shared_ptr<Compiled> DmlDevice::compile(const Description& description,
                                             std::span<const Binding> owned,
                                             bool uses_metacommands) {
  const std::lock_guard lock(mutex_);
  const auto compile = [&] {
    return engine_->compile(description.root(), owned, uses_metacommands);
  };
  if (std::ranges::any_of(description.inputs(), &Description::Port::is_owned)) return compile();
  const std::string key = description.key() + (uses_metacommands ? '1' : '0');
  if (const auto known = by_key_.find(key); known != by_key_.end()) {
    recent_.splice(recent_.begin(), recent_, known->second);
    return recent_.front().second;
  }
  recent_.emplace_front(key, compile());
  by_key_[recent_.front().first] = recent_.begin();
  if (recent_.size() > kMostCached) {
    by_key_.erase(recent_.back().first);
    recent_.pop_back();
  }
  return recent_.front().second;
}

DmlStream::~DmlStream() {
  try {
    finish();
  } catch (const std::exception&) {
    // The device is lost, and says so to whoever uses it next.
  }
}

template <class Work>
void DmlStream::queue(const Work& work) {
  const std::lock_guard lock(device_.mutex_);
  is_busy_ = true;
  work(*device_.engine_);
}

void DmlStream::finish() {
  const std::lock_guard lock(device_.mutex_);
  if (std::exchange(is_busy_, false)) device_.engine_->finish();
}

void DmlStream::upload(Address target, const void* source, size_t bytes) {
  if (bytes > 0) queue([&](Engine& engine) { engine.write(target, source, bytes); });
}

void DmlStream::download(void* target, Address source, size_t bytes) {
  if (bytes > 0) queue([&](Engine& engine) { engine.read(target, source, bytes); });
  finish();
}

// A resource cannot be the source and the target of a copy at once.
void DmlStream::copy(Lines target, Lines source, size_t bytes, size_t count) {
  if (target.start.handle == source.start.handle) return Stream::copy(target, source, bytes, count);
  queue([&](Engine& engine) {
    for (size_t i = 0; i < count && bytes > 0; ++i)
      engine.copy(target.start + i * target.pitch, source.start + i * source.pitch, bytes);
  });
}

void DmlStream::dispatch(const std::shared_ptr<Compiled>& compiled, std::span<const Binding> inputs,
                         std::span<const Binding> outputs) {
  queue([&](Engine& engine) { engine.dispatch(compiled, inputs, outputs); });
}

void DmlStream::watch(Address source, Tensor copy, std::function<void(const Tensor&)> inspect) {
  const Tensor& kept = watched_.emplace_back(std::move(copy), std::move(inspect)).first;
  queue([&](Engine& engine) { engine.read(kept.bytes(), source, kept.byte_size()); });
}

void DmlStream::check() {
  if (watched_.empty()) return;
  const auto watched = std::exchange(watched_, {});
  finish();
  for (const auto& [copy, inspect] : watched) inspect(copy);
}

void DmlStream::synchronize() {
  check();
  finish();
}

}  // namespace onward::dml
