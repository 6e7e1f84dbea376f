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

RandomStream next_random_stream() { return {generator().seed, generator().step++}; }

void set_seed(uint64_t seed) {
  generator().seed = seed;
  generator().step = 0;
  generator().is_chosen = true;
}

}  // namespace onward
