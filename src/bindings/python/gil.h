// Python's lock. Once the interpreter is exiting, it ends any other thread that asks for the lock,
// by unwinding its stack, which would abort the process from within C++. These park the thread
// instead.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

namespace onward::python {

namespace nb = nanobind;

/// While one lives, other Python threads may run.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_;
};

/// Holds the lock. Any thread may make one, whether or not it has the lock already.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

/// Makes a reference that may be copied and dropped without the lock.
std::shared_ptr<const nb::object> shared(nb::object object);

}  // namespace onward::python
