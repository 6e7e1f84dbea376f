// The threads behind asynchronous runs. All sessions share them. The child of a fork starts with
// none, and does not inherit the work that its parent had queued.
#pragma once

#include <functional>

namespace onward::frontend {

/// Queues work, which must not throw, for another thread. That thread also destroys it.
void run_in_background(std::function<void()> work);

/// Refuses any further work, and waits for all that is queued or running. A binding calls this
/// before its language's runtime exits. `poll` is called about ten times a second, and what it
/// throws ends the wait.
void finish_background_work(const std::function<void()>& poll);

}  // namespace onward::frontend
