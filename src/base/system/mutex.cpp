#include "base/system/mutex.h"

#include <unordered_set>

#include "base/system/os.h"

namespace onward {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_set<Mutex*> all;
};

/// It is never destroyed, since a static destructor may destroy a Mutex.
Registry& registry() {
  static Registry* const instance = [] {
    const auto lock_all = [] {
      registry().mutex.lock();
      for (Mutex* each : registry().all) each->lock();
    };
    const auto unlock_all = [] {
      for (Mutex* each : registry().all) each->unlock();
      registry().mutex.unlock();
    };
    os::around_fork(lock_all, unlock_all);
    return new Registry;
  }();
  return *instance;
}

}  // namespace

Mutex::Mutex() {
  const std::lock_guard lock(registry().mutex);
  registry().all.insert(this);
}

Mutex::~Mutex() {
  const std::lock_guard lock(registry().mutex);
  registry().all.erase(this);
}

}  // namespace onward
