#include "base/numbers/random.h"

#include <atomic>
#include <random>

#include "base/system/os.h"

namespace onward {
namespace {

struct Generator {
  std::atomic<uint64_t> seed;
  std::atomic<uint64_t> step = 0;
  std::atomic<bool> is_chosen = false;
};

uint64_t entropy() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

Generator& generator() {
  static Generator instance{[] {
    // Forked workers must not all draw the same numbers, unless the user asked for just those.
    os::after_fork([] {
      if (!instance.is_chosen) instance.seed = entropy();
    });
    return entropy();
  }()};
  return instance;
}

}  // namespace

std::array<uint64_t, 2> RandomStream::bits(uint64_t index) const {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  std::array counter = {low(index), high(index), low(step), high(step)};
  std::array key = {low(seed), high(seed)};
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * counter[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {high(second) ^ counter[1] ^ key[0], low(second), high(first) ^ counter[3] ^ key[1],
               low(first)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return {uint64_t{counter[1]} << 32 | counter[0], uint64_t{counter[3]} << 32 | counter[2]};
}

RandomStream next_random_stream() { return {generator().seed, generator().step++}; }

void set_seed(uint64_t seed) {
  generator().seed = seed;
  generator().step = 0;
  generator().is_chosen = true;
}

}  // namespace onward
