#include "ort_api/sessions/session.h"

#include <algorithm>

#include "base/system/path.h"
#include "frontend/trace.h"
#include "onnx/import.h"
#include "ort_api/kernels/custom_operators.h"
#include "ort_api/objects/serve.h"
#include "ort_api/plug_ins/graph_view.h"
#include "ort_api/plug_ins/libraries.h"
#include "ort_api/plug_ins/provider.h"

namespace onward::ort {
namespace {

/// The sizes that are proven fill in those that the file leaves open.
void add_proven_sizes(Port& output, const Facts& facts) {
  if (!facts.shape) return;
  if (!output.shape) output.shape.emplace(facts.shape->size());
  if (output.shape->size() != facts.shape->size()) return;
  for (size_t axis = 0; axis < facts.shape->size(); ++axis) {
    DeclaredDim& declared = (*output.shape)[axis];
    const Dim& proven = (*facts.shape)[axis];
    if (proven.is_constant() && !std::holds_alternative<int64_t>(declared))
      declared = proven.value();
  }
}

void add_selected_providers(OrtSessionOptions& options, const onnx::Source& source) {
  if (!options.select_devices || !options.providers.empty()) return;
  std::vector<const OrtEpDevice*> left = options.select_devices(onnx::read_metadata(source));
  while (!left.empty()) {
    const auto others = std::stable_partition(
        left.begin(), left.end(),
        [name = left[0]->provider](const auto* each) { return each->provider == name; });
    options.providers.push_back(provider_for({left.begin(), others}, {}));
    left.erase(left.begin(), others);
  }
}

using PortList = const std::vector<Port>& (OrtSession::*)() const;

template <PortList kList, auto kCount, auto kName, auto kType>
void serve_ports() {
  serve<kCount>([](const OrtSession& session, size_t& out) { out = (session.*kList)().size(); });
  serve<kName>([](const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
    out = copy_string(allocator, item_at((session.*kList)(), index, "names").name);
  });
  serve<kType>([](const OrtSession& session, size_t index, OrtTypeInfo*& out) {
    out = new OrtTypeInfo(OrtTypeInfo::of(item_at((session.*kList)(), index, "types")));
  });
}

/// A session takes its inputs on the host as well as anywhere, and gives its outputs there.
template <PortList kList, auto kMemory, auto kDevice>
void serve_port_places() {
  serve<kMemory>([](const OrtSession& session, const OrtMemoryInfo** out, size_t room) {
    const OrtAllocator& host = default_allocator();
    fill_array(std::vector((session.*kList)().size(), host.Info(&host)), out, room, "memory infos");
  });
  serve<kDevice>([](const OrtSession& session, const OrtEpDevice** out, size_t room) {
    fill_array(std::vector((session.*kList)().size(), ep_devices()[0]), out, room, "devices");
  });
}

template <auto kSlot, std::string Metadata::*kField>
void serve_metadata_text() {
  serve<kSlot>([](const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
    out = copy_string(allocator, metadata.*kField);
  });
}

void serve_metadata() {
  using About = OrtModelMetadata;
  serve<&OrtApi::SessionGetModelMetadata>(
      [](const OrtSession& session, About*& out) { out = new About{session.metadata()}; });
  serve<&OrtApi::ReleaseModelMetadata>([](About* metadata) { delete metadata; });
  serve_metadata_text<&OrtApi::ModelMetadataGetProducerName, &Metadata::producer_name>();
  serve_metadata_text<&OrtApi::ModelMetadataGetGraphName, &Metadata::graph_name>();
  serve_metadata_text<&OrtApi::ModelMetadataGetDomain, &Metadata::domain>();
  serve_metadata_text<&OrtApi::ModelMetadataGetDescription, &Metadata::description>();
  serve_metadata_text<&OrtApi::ModelMetadataGetGraphDescription, &Metadata::graph_description>();
  serve<&OrtApi::ModelMetadataGetVersion>([](const About& metadata, int64_t& out) {
    out = metadata.version.value_or(kNoModelVersion);
  });
  serve<&OrtApi::ModelMetadataLookupCustomMetadataMap>(
      [](const About& metadata, OrtAllocator& allocator, const std::string& key, char*& out) {
        const auto entry = metadata.custom.find(key);
        out = entry != metadata.custom.end() ? copy_string(allocator, entry->second) : nullptr;
      });
  serve<&OrtApi::ModelMetadataGetCustomMetadataMapKeys>(
      [](const About& metadata, OrtAllocator& allocator, char**& out, int64_t& count) {
        Strings keys;
        for (const auto& entry : metadata.custom) keys.push_back(entry.first);
        out = copy_strings(allocator, keys);
        count = std::ssize(keys);
      });
}

void serve_session_makers() {
  using Options = const OrtSessionOptions;
  serve<&OrtApi::CreateSession>([](const OrtEnv& env, const Path& path, Options* options,
                                   OrtSession*& out) { out = new OrtSession(env, path, options); });
  serve<&OrtApi::CreateSessionFromArray>(
      [](const OrtEnv& env, const void* data, size_t bytes, Options* options, OrtSession*& out) {
        out = new OrtSession(env, given_model(data, bytes), options);
      });
  // Each session packs its own weights, so the container stays empty.
  serve<&OrtApi::CreateSessionWithPrepackedWeightsContainer>(
      [](const OrtEnv& env, const Path& path, Options* options, OrtPrepackedWeightsContainer*,
         OrtSession*& out) { out = new OrtSession(env, path, options); });
  serve<&OrtApi::CreateSessionFromArrayWithPrepackedWeightsContainer>(
      [](const OrtEnv& env, const void* data, size_t bytes, Options* options,
         OrtPrepackedWeightsContainer*,
         OrtSession*& out) { out = new OrtSession(env, given_model(data, bytes), options); });
  serve<&OrtApi::ReleaseSession>([](OrtSession* session) { delete session; });
}

}  // namespace

onnx::Bytes given_model(const void* data, size_t bytes) {
  return {{given(static_cast<const char*>(data), bytes, "bytes of a model").data(), bytes}};
}

OrtSession::OrtSession(const OrtEnv& env, onnx::ModelMessage draft)
    : env_(env), draft_(std::move(draft)) {
  relist();
}

OrtSession::OrtSession(const OrtEnv& env, const onnx::Source& source,
                       const OrtSessionOptions* options)
    : env_(env) {
  open(source, options);
}

OrtSession::~OrtSession() {
  if (!inference_) return;
  try {
    end_profiling();
  } catch (const Error& error) {
    inference_->engine().environment().logger().write(Severity::kError, "{}", error.what());
  }
}

void OrtSession::open(const onnx::Source& source, const OrtSessionOptions* given) {
  OrtSessionOptions options = env_.options_for_session(given);
  options.add_operators(custom_operators(options.domains));
  add_selected_providers(options, source);
  const Session& engine = inference_
                              .emplace(source, options.resolved([&](const std::string& message) {
                                options.session.logger.write(Severity::kWarning, "{}", message);
                              }))
                              .engine();
  if (options.enables_profiling) trace_path_ = frontend::stamped_trace_path(options.profile_prefix);
  std::vector<Port> outputs = engine.outputs();
  for (size_t i = 0; i < outputs.size(); ++i)
    add_proven_sizes(outputs[i], engine.graph().outputs()[i]->facts);
  set_ports(engine.inputs(), std::move(outputs));
}

void OrtSession::set_ports(const std::vector<Port>& inputs, std::vector<Port> outputs) {
  required_inputs_.clear();
  default_inputs_.clear();
  for (const Port& port : inputs)
    (port.default_value ? default_inputs_ : required_inputs_).push_back(port);
  outputs_ = std::move(outputs);
}

onnx::ModelMessage& OrtSession::draft() {
  if (!draft_)
    fail(ErrorCode::kInvalidArgument,
         "expected a session of the model editor that is not finalized");
  return *draft_;
}

void OrtSession::relist() { set_ports(onnx::model_inputs(draft()), draft().graph.outputs); }

void OrtSession::open_draft(const OrtSessionOptions* options) {
  open(onnx::Bytes{onnx::serialize_model(draft())}, options);
  draft_.reset();
}

const frontend::InferenceSession& OrtSession::inference() const {
  if (!inference_)
    fail(ErrorCode::kFail, "the session is being edited; call FinalizeModelEditorSession first");
  return *inference_;
}

const Metadata& OrtSession::metadata() const {
  return draft_ ? draft_->metadata : inference().engine().metadata();
}

std::shared_ptr<Device> OrtSession::device_for(const OrtMemoryInfo& memory) const {
  if (memory.device.is_host_readable()) return host_device();
  for (const auto& provider : inference().engine().environment().providers()) {
    if (memory_info_of(*provider->device()).device == memory.device) return provider->device();
  }
  return device_of(memory);
}

Datum OrtSession::datum_of(const OrtValue& value) const {
  Datum datum = value.datum();
  if (!datum.is_tensor() || datum.tensor().is_on_host()) return datum;
  const Tensor& tensor = datum.tensor();
  const std::shared_ptr<Device> own = device_for(value.memory_info());
  if (own.get() == &tensor.device()) return datum;
  return OrtValue::borrowed(tensor.dtype(), tensor.shape(), *own, tensor.address(), [tensor] {})
      .datum();
}

void OrtSession::feed_unused_inputs(std::vector<Feed>& feeds) const {
  // A run that overrides a default value has another graph, which may read them.
  if (feeds.size() >= required_inputs_.size() || !default_inputs_.empty()) return;
  const Values& inputs = inference().engine().graph().inputs();
  for (size_t i = 0; i < required_inputs_.size(); ++i) {
    const Port& port = required_inputs_[i];
    if (inputs[i]->is_used() || !port.type.is_tensor() || port.type.optional ||
        std::ranges::count(feeds, port.name, &Feed::name) > 0)
      continue;
    Shape shape;
    for (const DeclaredDim& dim : port.shape.value_or(std::vector<DeclaredDim>()))
      shape.push_back(std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : 0);
    feeds.push_back({port.name, Tensor(port.type.dtype, shape)});
  }
}

Path OrtSession::end_profiling() const {
  if (!inference().is_profiling()) return {};
  inference().end_profiling(trace_path_);
  return trace_path_;
}

void serve_sessions() {
  serve_session_makers();
  serve_metadata();
  serve_ports<&OrtSession::required_inputs, &OrtApi::SessionGetInputCount,
              &OrtApi::SessionGetInputName, &OrtApi::SessionGetInputTypeInfo>();
  serve_ports<&OrtSession::outputs, &OrtApi::SessionGetOutputCount, &OrtApi::SessionGetOutputName,
              &OrtApi::SessionGetOutputTypeInfo>();
  serve_ports<&OrtSession::default_inputs, &OrtApi::SessionGetOverridableInitializerCount,
              &OrtApi::SessionGetOverridableInitializerName,
              &OrtApi::SessionGetOverridableInitializerTypeInfo>();
  serve_port_places<&OrtSession::required_inputs, &OrtApi::SessionGetMemoryInfoForInputs,
                    &OrtApi::SessionGetEpDeviceForInputs>();
  serve_port_places<&OrtSession::outputs, &OrtApi::SessionGetMemoryInfoForOutputs,
                    &OrtApi::SessionGetEpDeviceForOutputs>();
  serve<&OrtApi::CreateAllocator>(
      [](const OrtSession& session, const OrtMemoryInfo& memory, OrtAllocator*& out) {
        out = new_allocator(memory, session.device_for(memory));
      });
  serve<&OrtApi::SessionEndProfiling>([](OrtSession& session, OrtAllocator& allocator, char*& out) {
    out = copy_string(allocator, to_utf8(session.end_profiling()));
  });
  serve<&OrtApi::SessionGetProfilingStartTimeNs>([](const OrtSession& session, uint64_t& out) {
    out = session.inference().profiling_start_ns();
  });
  serve<&OrtApi::SetEpDynamicOptions>(
      [](OrtSession& session, const char* const* keys, const char* const* values, size_t count) {
        require(count > 0, "expected at least one option");
        set_dynamic_options(session.inference().engine().environment().providers(),
                            given_entries(keys, values, count));
      });
}

}  // namespace onward::ort
