#include "generation/decoders/decoder.h"

#include "base/system/cgroup.h"

namespace onward::generation {

int64_t cache_limit(const Config& config) {
  constexpr int64_t kWhereUnknown = int64_t{16} << 30;
  if (config.cache_size > 0) return config.cache_size;
  return os::memory_headroom().value_or(kWhereUnknown) / 2;
}

int64_t least_retention(int64_t token_bytes) {
  return std::min(16'384 * token_bytes, int64_t{512} << 20);
}

Tensor allocate_cache(const Environment& environment, Device& device, DType dtype, Shape shape) {
  require(dtype != DType::kString, "expected a cache of numbers, got one of strings");
  // A device's limit applies to its arena. On the host, what was outgrown is best freed at once.
  if (&device == host_device().get()) return {dtype, std::move(shape)};
  return environment.arena_on(device)->tensor(dtype, std::move(shape), Arena::Fit::kExact);
}

Ancestor find_ancestor(Tokens wanted, int64_t own, int64_t count,
                       FunctionRef<Tokens(int64_t)> cached) {
  Ancestor best;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = (own + i) % count;
    const int64_t length = common_prefix(cached(row), wanted);
    if (best.row < 0 || length > best.length) best = {row, length};
    if (length == std::ssize(wanted) || length == std::ssize(cached(row))) break;
  }
  return best;
}

}  // namespace onward::generation
