// Running a session.

#include "bindings/c/api.h"

using namespace onward;
using c::given;
using c::guarded;

namespace {

/// Makes a request with a fetch for each of `output_count` outputs. None has a target yet.
frontend::Request given_request(const OnwardSession* session, const OnwardRunOptions* options,
                                std::vector<Feed> feeds, const char* const* output_names,
                                size_t output_count) {
  const Session& engine = given(session, "session").engine();
  require(output_names != nullptr || output_count == engine.outputs().size(),
          "expected room for all {} outputs, got {}; or name those that you want",
          engine.outputs().size(), output_count);
  frontend::Request request = {.feeds = std::move(feeds),
                               .terminate = options != nullptr ? options->terminate : nullptr};
  for (size_t i = 0; i < output_count; ++i) {
    request.fetches.push_back({output_names != nullptr
                                   ? engine.output_index(&given(output_names[i], "output_names"))
                                   : i});
  }
  return request;
}

const Tensor& given_target(const OnwardValue& value) {
  const Tensor& tensor = value.datum.tensor();
  require(tensor.is_owned() || value.is_lent_for_writing,
          "an output cannot go into a tensor from onward_tensor_borrow, which is only read; make "
          "it with onward_tensor_wrap");
  return tensor;
}

}  // namespace

OnwardStatus onward_run_options_create(OnwardRunOptions** options) {
  return guarded([&] {
    OnwardRunOptions*& target = given(options, "options");
    target = new OnwardRunOptions;
  });
}

void onward_run_options_destroy(OnwardRunOptions* options) { delete options; }

void onward_run_options_set_terminate(OnwardRunOptions* options, int terminate) {
  if (options != nullptr) *options->terminate = terminate != 0;
}

OnwardStatus onward_session_run(const OnwardSession* session, const OnwardRunOptions* options,
                                const char* const* input_names, const OnwardValue* const* inputs,
                                size_t input_count, const char* const* output_names,
                                OnwardValue** outputs, size_t output_count) {
  return guarded([&] {
    const auto places = given(outputs, output_count, "outputs");
    const frontend::Request request =
        given_request(session, options, c::given_feeds(input_names, inputs, input_count),
                      output_names, output_count);
    const std::vector<Datum> results = session->run(request);
    c::hand_over(std::span(results).first(output_count), places.data());
  });
}

OnwardStatus onward_session_run_into(const OnwardSession* session, const OnwardRunOptions* options,
                                     const char* const* input_names,
                                     const OnwardValue* const* inputs, size_t input_count,
                                     const char* const* output_names, OnwardValue** outputs,
                                     size_t output_count) {
  return guarded([&] {
    const auto places = given(outputs, output_count, "outputs");
    frontend::Request request =
        given_request(session, options, c::given_feeds(input_names, inputs, input_count),
                      output_names, output_count);
    for (size_t i = 0; i < output_count; ++i) {
      if (places[i] != nullptr) request.fetches[i].target = given_target(*places[i]);
    }
    const std::vector<Datum> results = session->run(request);
    std::vector<std::unique_ptr<OnwardValue>> made(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      if (places[i] == nullptr) made[i] = std::make_unique<OnwardValue>(OnwardValue{results[i]});
    }
    for (size_t i = 0; i < output_count; ++i) {
      if (made[i]) places[i] = made[i].release();
    }
  });
}

OnwardStatus onward_session_run_async(const OnwardSession* session, const OnwardRunOptions* options,
                                      const char* const* input_names,
                                      const OnwardValue* const* inputs, size_t input_count,
                                      const char* const* output_names, size_t output_count,
                                      OnwardRunCallback callback, void* data) {
  const auto done = [=](const std::vector<Datum>& results, const std::exception_ptr& error) {
    std::vector<OnwardValue*> outputs;
    const OnwardStatus status = guarded([&] {
      if (error) std::rethrow_exception(error);
      outputs.resize(output_count);
      c::hand_over(std::span(results).first(output_count), outputs.data());
    });
    callback(data, status, outputs.data(), status == ONWARD_OK ? output_count : 0);
  };
  return guarded([&] {
    require(callback != nullptr, "expected the argument 'callback', got NULL");
    frontend::Request request =
        given_request(session, options, c::given_feeds(input_names, inputs, input_count),
                      output_names, output_count);
    session->run_async(std::move(request), done);
  });
}
