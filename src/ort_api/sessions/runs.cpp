// Running a session: at once, in the background, or with bound inputs and outputs.

#include <algorithm>

#include "frontend/io_binding.h"
#include "frontend/trace.h"
#include "ort_api/objects/serve.h"
#include "ort_api/sessions/session.h"

namespace onward::ort {

struct OrtIoBinding {
  const OrtSession& session;
  /// A run changes it, though its caller holds it as const.
  mutable frontend::IoBinding binding;
  /// Holds the caller's values that kernels cannot write into, by the names of their outputs.
  mutable std::map<std::string, OrtValue> copied = {};
};

namespace {

/// A RunSettings is what a run takes from its options, which may then be released.
class RunSettings {
 public:
  explicit RunSettings(const OrtRunOptions* options) {
    if (options == nullptr) return;
    request_ = {.terminate = options->terminate, .logger = options->logger};
    adapters_ = options->adapters;
    for (const OrtLoraAdapter& adapter : adapters_) {
      for (const auto& [name, weights] : *adapter.weights)
        request_.feeds.push_back({name, weights});
    }
    if (!options->profile_prefix) return;
    trace_path_ = frontend::stamped_trace_path(*options->profile_prefix);
    profile_ = std::make_shared<Profile>();
    request_.profile = profile_.get();
  }

  frontend::Request& request() { return request_; }
  void finish() const {
    if (profile_) frontend::write_trace(frontend::trace_events(*profile_), trace_path_);
  }

 private:
  frontend::Request request_;
  std::vector<OrtLoraAdapter> adapters_;
  std::shared_ptr<Profile> profile_;
  Path trace_path_;
};

/// Puts a result into a value of the caller's that was not the run's target.
void deliver(const OrtValue& result, OrtValue& value) {
  if (!value.has_value() || !value.type().is_tensor()) {
    value = result;
    return;
  }
  require(
      result.has_value() && result.type().matches(value.type()) && result.shape() == value.shape(),
      "expected the output to fit the {} of shape {} that was given for it", value.type(),
      value.shape());
  value.storage().copy_from(result.storage());
}

/// Programs tell the common errors of a run apart by the words that onnxruntime starts them with.
void add_heading(Error& error, const OrtSession& session, const frontend::Request& request) {
  if (error.code() == ErrorCode::kFail && request.terminate && *request.terminate)
    error = {error.code(), "Exiting due to terminate flag being set to true."};
  if (error.code() != ErrorCode::kInvalidArgument) return;
  const Session& engine = session.inference().engine();
  for (const auto& [name, value] : request.feeds) {
    if (!engine.has_input(name)) return error.add_context("Invalid input name");
    const Port& port = engine.inputs()[engine.input_index(name)];
    if (!value.is_tensor() || !port.type.is_tensor()) continue;
    if (value.tensor().dtype() != port.type.dtype)
      return error.add_context("Unexpected input data type");
    if (port.accepts(value.tensor().shape())) continue;
    const bool has_rank = value.tensor().shape().size() == port.shape->size();
    return error.add_context(has_rank ? "Got invalid dimensions for input"
                                      : "Invalid rank for input");
  }
}

/// A NamedRun is one call of `Run` or `RunAsync`.
class NamedRun {
 public:
  NamedRun(const OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
           const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
           size_t output_count, OrtValue** outputs)
      : settings_(options), outputs_(given(outputs, output_count, "outputs")) {
    const Session& engine = session.inference().engine();
    frontend::Request& request = settings_.request();
    all_given(input_names, input_count, "input names");
    all_given(inputs, input_count, "inputs");
    for (size_t i = 0; i < input_count; ++i)
      request.feeds.push_back({input_names[i], session.datum_of(*inputs[i])});
    session.feed_unused_inputs(request.feeds);
    require(output_count > 0, "At least one output should be requested.");
    for (const char* name : all_given(output_names, output_count, "output names")) {
      const OrtValue* value = outputs_[request.fetches.size()];
      frontend::Fetch& fetch =
          request.fetches.emplace_back(frontend::Fetch{engine.output_index(name)});
      if (value != nullptr && value->as_target() != nullptr)
        fetch.target = session.datum_of(*value).tensor();
      types_.push_back(engine.outputs()[fetch.output].type);
    }
  }

  frontend::Request& request() { return settings_.request(); }
  std::span<OrtValue*> outputs() const { return outputs_; }

  /// Gives each output that is null a new value, or else gives none.
  void finish(const std::vector<Datum>& results) const {
    std::vector<std::unique_ptr<OrtValue>> made(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i] == nullptr) {
        made[i] = std::make_unique<OrtValue>(results[i], types_[i]);
      } else if (outputs_[i]->as_target() == nullptr) {
        deliver(OrtValue(results[i], types_[i]), *outputs_[i]);
      }
    }
    settings_.finish();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (made[i]) outputs_[i] = made[i].release();
    }
  }

 private:
  RunSettings settings_;
  std::span<OrtValue*> outputs_;
  std::vector<Type> types_;
};

void run_later(const OrtSession& session, NamedRun run, RunAsyncCallbackFn callback, void* data) {
  require(callback != nullptr, "expected a callback, got null");
  frontend::Request request = std::exchange(run.request(), {});
  session.inference().run_async(
      std::move(request),
      [=, run = std::move(run)](const std::vector<Datum>& results, std::exception_ptr error) {
        try {
          if (!error) run.finish(results);
        } catch (...) {
          error = std::current_exception();
        }
        callback(data, run.outputs().data(), error ? 0 : run.outputs().size(),
                 error ? status_of(error) : nullptr);
      });
}

void run_bound(const OrtSession& session, const OrtRunOptions* options, const OrtIoBinding& bound) {
  RunSettings settings(options);
  bound.binding.run(session.inference(), settings.request());
  for (const frontend::IoBinding::Output& output : bound.binding.outputs()) {
    const auto own = bound.copied.find(output.name);
    if (own != bound.copied.end() && output.value)
      deliver(OrtValue(*output.value, output.type), own->second);
  }
  settings.finish();
}

void serve_bound_outputs() {
  serve<&OrtApi::GetBoundOutputNames>([](const OrtIoBinding& bound, OrtAllocator& allocator,
                                         char*& out, size_t*& out_lengths, size_t& count) {
    std::string names;
    std::vector<size_t> lengths;
    for (const frontend::IoBinding::Output& output : bound.binding.bound_outputs()) {
      names += output.name;
      lengths.push_back(output.name.size());
    }
    out = copy_array<char>(allocator, names);
    out_lengths = copy_array<size_t>(allocator, lengths);
    count = lengths.size();
  });
  serve<&OrtApi::GetBoundOutputValues>(
      [](const OrtIoBinding& bound, OrtAllocator& allocator, OrtValue**& out, size_t& count) {
        std::vector<std::unique_ptr<OrtValue>> values;
        for (const frontend::IoBinding::Output& output : bound.binding.bound_outputs()) {
          const auto own = bound.copied.find(output.name);
          values.push_back(
              own != bound.copied.end()
                  ? std::make_unique<OrtValue>(own->second)
                  : std::make_unique<OrtValue>(output.value.value_or(Datum()), output.type));
        }
        out = static_cast<OrtValue**>(allocate(allocator, values.size() * sizeof(void*)));
        count = values.size();
        for (size_t i = 0; i < count; ++i) out[i] = values[i].release();
      });
}

void serve_bindings() {
  using Bound = OrtIoBinding;
  serve_bound_outputs();
  serve<&OrtApi::CreateIoBinding>([](OrtSession& session, Bound*& out) {
    out = new Bound{session, frontend::IoBinding(session.inference())};
  });
  serve<&OrtApi::ReleaseIoBinding>([](Bound* bound) { delete bound; });
  serve<&OrtApi::BindInput>([](Bound& bound, const std::string& name, const OrtValue& value) {
    bound.binding.bind_input(name, bound.session.datum_of(value));
  });
  serve<&OrtApi::BindOutput>([](Bound& bound, const std::string& name, const OrtValue& value) {
    if (value.as_target() != nullptr) {
      bound.binding.bind_output(name, bound.session.datum_of(value).tensor());
      bound.copied.erase(name);
    } else {
      bound.binding.bind_output(name, host_device());
      bound.copied[name] = value;
    }
  });
  serve<&OrtApi::BindOutputToDevice>(
      [](Bound& bound, const std::string& name, const OrtMemoryInfo& memory) {
        bound.binding.bind_output(name, bound.session.device_for(memory));
        bound.copied.erase(name);
      });
  serve<&OrtApi::ClearBoundInputs>([](Bound& bound) { bound.binding.clear_inputs(); });
  serve<&OrtApi::ClearBoundOutputs>([](Bound& bound) {
    bound.binding.clear_outputs();
    bound.copied.clear();
  });
  serve<&OrtApi::SynchronizeBoundInputs>([](Bound& bound) { bound.binding.synchronize_inputs(); });
  // A run returns only once its outputs are complete.
  serve<&OrtApi::SynchronizeBoundOutputs>([](Bound&) {});
  serve<&OrtApi::RunWithBinding>([](OrtSession& session, const OrtRunOptions* options,
                                    const Bound& bound) { run_bound(session, options, bound); });
}

}  // namespace

void serve_runs() {
  serve_bindings();
  serve<&OrtApi::Run>([](OrtSession& session, const OrtRunOptions* options,
                         const char* const* input_names, const OrtValue* const* inputs,
                         size_t input_count, const char* const* output_names, size_t output_count,
                         OrtValue** outputs) {
    NamedRun run(session, options, input_names, inputs, input_count, output_names, output_count,
                 outputs);
    try {
      run.finish(session.inference().run(run.request()));
    } catch (Error& error) {
      add_heading(error, session, run.request());
      throw;
    }
  });
  serve<&OrtApi::RunAsync>(
      [](OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
         const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
         size_t output_count, OrtValue** outputs, RunAsyncCallbackFn callback, void* data) {
        run_later(session,
                  {session, options, input_names, inputs, input_count, output_names, output_count,
                   outputs},
                  callback, data);
      });
}

}  // namespace onward::ort
