// What a plain run and a run through an IOBinding share.
#pragma once

#include <nanobind/stl/tuple.h>

#include "bindings/python/bindings.h"
#include "frontend/inference_session.h"

namespace onward::python {

/// The part of Python's RunOptions that runs in flight can see change.
struct RunState {
  std::shared_ptr<std::atomic<bool>> terminate = std::make_shared<std::atomic<bool>>(false);
};

/// If a run has RunOptions, this holds their state, log severity and log id.
using RunSettings = std::optional<std::tuple<const RunState*, int, std::string>>;

/// Starts a request, which has no feeds or fetches yet.
frontend::Request to_request(const RunSettings& settings);

/// The feeds are views of what `keep_alive` gets.
std::vector<Feed> to_feeds(const nb::dict& inputs, const frontend::InferenceSession& session,
                           std::vector<nb::object>& keep_alive);

}  // namespace onward::python
