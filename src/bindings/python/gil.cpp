#include "bindings/python/gil.h"

#include <thread>

#include "base/function_ref.h"

namespace onward::python {
namespace {

[[gnu::noinline]] void call_or_park(FunctionRef<void()> take_lock) {
  struct Parking {
    bool has_returned = false;
    ~Parking() {
      while (!has_returned) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } parking;
  take_lock();
  parking.has_returned = true;
}

}  // namespace

Unlocked::~Unlocked() {
  call_or_park([&] { PyEval_RestoreThread(state_); });
}

Locked::Locked() {
  call_or_park([&] { state_ = PyGILState_Ensure(); });
}

std::shared_ptr<const nb::object> shared(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* last) {
            const Locked locked;
            delete last;
          }};
}

}  // namespace onward::python
