#include "ort_api/sessions/providers.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "ort_api/objects/serve.h"
#include "ort_api/plug_ins/graph_view.h"
#include "ort_api/plug_ins/libraries.h"

namespace onward::ort {

struct OrtCUDAProviderOptionsV2 {
  ProviderOptions entries = {{"device_id", "0"}};
};

namespace {

/// onnxruntime has these providers too. Java's binding fails on a name that it does not know.
constexpr std::array kListedProviders = {"CUDAExecutionProvider", "DmlExecutionProvider",
                                         "CPUExecutionProvider"};

std::string full_provider_name(const std::string& name) {
  if (name == "DML") return "DmlExecutionProvider";
  if (name == "WebGPU") return "WebGpuExecutionProvider";
  const bool is_full = name.ends_with("ExecutionProvider") ||
                       std::ranges::count(frontend::all_provider_names(), name) > 0;
  return is_full ? name : name + "ExecutionProvider";
}

void require_provider(const std::string& name) {
  const std::string full = full_provider_name(name);
  const Strings known = frontend::all_provider_names();
  require(std::ranges::count(known, full) > 0,
          "{} execution provider is not supported in this build; register its plug-in, or use one "
          "of {}",
          name, join(known));
  frontend::provider_status(full).require_working(full);
}

std::string address_text(const void* pointer) {
  return std::to_string(reinterpret_cast<uintptr_t>(pointer));
}

void serve_cuda_options() {
  using Cuda = OrtCUDAProviderOptionsV2;
  // Programs take a failure here, too, to mean that there is no CUDA.
  serve<&OrtApi::CreateCUDAProviderOptions>([](Cuda*& out) {
    require_provider("CUDA");
    out = new Cuda;
  });
  serve<&OrtApi::ReleaseCUDAProviderOptions>([](Cuda* cuda) { delete cuda; });
  serve<&OrtApi::UpdateCUDAProviderOptions>(
      [](Cuda& cuda, const char* const* keys, const char* const* values, size_t count) {
        for (const auto& [key, value] : given_entries(keys, values, count))
          cuda.entries[key] = value;
      });
  serve<&OrtApi::UpdateCUDAProviderOptionsWithValue>(
      [](Cuda& cuda, const std::string& key, void* value) {
        cuda.entries[key] = address_text(value);
      });
  serve<&OrtApi::GetCUDAProviderOptionsByName>(
      [](const Cuda& cuda, const std::string& key, void*& out) {
        uintptr_t address = 0;
        if (const char* value = find_entry(cuda.entries, key))
          std::from_chars(value, value + std::strlen(value), address);
        out = reinterpret_cast<void*>(address);
      });
  serve<&OrtApi::GetCUDAProviderOptionsAsString>(
      [](const Cuda& cuda, OrtAllocator& allocator, char*& out) {
        Strings pairs;
        for (const auto& [key, value] : cuda.entries) pairs.push_back(text("{}={}", key, value));
        out = copy_string(allocator, join(pairs, ";"));
      });
  serve<&OrtApi::SessionOptionsAppendExecutionProvider_CUDA_V2>(
      [](OrtSessionOptions& options, const Cuda& cuda) {
        append_provider(options, "CUDA", cuda.entries);
      });
  serve<&OrtApi::SessionOptionsAppendExecutionProvider_CUDA>(
      [](OrtSessionOptions& options, const OrtCUDAProviderOptions& cuda) {
        ProviderOptions own = {{"device_id", std::to_string(cuda.device_id)}};
        // C programs fill the struct with zeros, and mean no limit by that.
        if (cuda.gpu_mem_limit > 0) own["gpu_mem_limit"] = std::to_string(cuda.gpu_mem_limit);
        if (cuda.has_user_compute_stream != 0)
          own["user_compute_stream"] = address_text(cuda.user_compute_stream);
        append_provider(options, "CUDA", own);
      });
}

/// `GetExecutionProviderApi` gives this for DirectML. The slots between the two are for sharing
/// Direct3D's objects.
struct DmlApi {
  OrtStatus* (*append_device)(OrtSessionOptions*, int device_id);
  std::array<OrtStatus* (*)(), 4> sharing;
  /// The second argument is a preference and a filter, and Onward's own choice stands for both.
  OrtStatus* (*append_preferred)(OrtSessionOptions*, const void*);
};

const DmlApi& dml_api() {
  static const DmlApi api = [] {
    DmlApi made = {};
    made.append_device = [](OrtSessionOptions* options, int id) {
      return append_device(options, "DML", id);
    };
    made.sharing.fill([] {
      return make_status(ORT_NOT_IMPLEMENTED, "Onward shares no Direct3D objects with the program");
    });
    made.append_preferred = [](OrtSessionOptions* options, const void*) {
      return table<OrtApi>().SessionOptionsAppendExecutionProvider(options, "DML", nullptr, nullptr,
                                                                   0);
    };
    return made;
  }();
  return api;
}

std::vector<const OrtEpDevice*> ask_delegate(EpSelectionDelegate delegate, void* state,
                                             const Metadata& model) {
  std::vector<const OrtEpDevice*> devices = ep_devices();
  std::vector<const OrtEpDevice*> selected(devices.size());
  Entries about = model.custom;
  about.insert({{"producer_name", model.producer_name},
                {"producer_version", model.producer_version},
                {"domain", model.domain},
                {"graph_name", model.graph_name},
                {"graph_description", model.graph_description},
                {"description", model.description},
                {"version", std::to_string(model.version.value_or(kNoModelVersion))}});
  const OrtKeyValuePairs model_pairs(about);
  const OrtKeyValuePairs none;
  size_t count = 0;
  check(delegate(devices.data(), devices.size(), &model_pairs, &none, selected.data(),
                 selected.size(), &count, state));
  require(count > 0 && count <= selected.size(),
          "expected the delegate to select from 1 to {} devices, got {}", selected.size(), count);
  selected.resize(count);
  all_given(selected.data(), count, "selected devices");
  return selected;
}

void serve_device_selection() {
  using Options = OrtSessionOptions;
  serve<&OrtApi::SessionOptionsAppendExecutionProvider_V2>(
      [](Options& options, OrtEnv&, const OrtEpDevice* const* devices, size_t device_count,
         const char* const* keys, const char* const* values, size_t count) {
        options.providers.push_back(provider_for(all_given(devices, device_count, "devices"),
                                                 given_entries(keys, values, count)));
      });
  serve<&OrtApi::SessionOptionsSetEpSelectionPolicy>(
      [](Options& options, OrtExecutionProviderDevicePolicy policy) {
        options.select_devices = [=](const Metadata&) { return devices_preferred_by(policy); };
      });
  serve<&OrtApi::SessionOptionsSetEpSelectionPolicyDelegate>(
      [](Options& options, EpSelectionDelegate delegate, void* state) {
        require(delegate != nullptr, "expected a delegate, got null");
        options.select_devices = [=](const Metadata& model) {
          return ask_delegate(delegate, state, model);
        };
      });
}

}  // namespace

void append_provider(OrtSessionOptions& options, const std::string& name, ProviderOptions own) {
  require_provider(name);
  options.providers.emplace_back(full_provider_name(name), std::move(own));
}

OrtStatus* append_device(OrtSessionOptions* options, const char* provider, int device_id) {
  const std::string id = std::to_string(device_id);
  const std::array keys = {"device_id"};
  const std::array values = {id.c_str()};
  return table<OrtApi>().SessionOptionsAppendExecutionProvider(options, provider, keys.data(),
                                                               values.data(), 1);
}

void serve_providers() {
  serve_cuda_options();
  serve_device_selection();
  serve<&OrtApi::SessionOptionsAppendExecutionProvider>(
      [](OrtSessionOptions& options, const std::string& name, const char* const* keys,
         const char* const* values,
         size_t count) { append_provider(options, name, given_entries(keys, values, count)); });
  serve<&OrtApi::SessionOptionsAppendExecutionProvider_OpenVINO_V2>(
      [](OrtSessionOptions& options, const char* const* keys, const char* const* values,
         size_t count) {
        append_provider(options, "OpenVINO", given_entries(keys, values, count));
      });
  serve<&OrtApi::GetExecutionProviderApi>([](const std::string& name, uint32_t, const void*& out) {
    out = nullptr;
    require(name == "DML", "only the provider \"DML\" has a table of its own, got '{}'", name);
    require_provider(name);
    out = &dml_api();
  });
  serve<&OrtApi::GetAvailableProviders>([](char**& out, int& count) {
    Strings names;
    for (const char* name : kListedProviders) {
      if (frontend::provider_listing(name).works()) names.emplace_back(name);
    }
    out = copy_strings(default_allocator(), names);
    count = static_cast<int>(names.size());
  });
  serve<&OrtApi::ReleaseAvailableProviders>([](char** names, int count) {
    OrtAllocator& allocator = default_allocator();
    for (int i = 0; names != nullptr && i < count; ++i) allocator.Free(&allocator, names[i]);
    allocator.Free(&allocator, names);
  });
}

}  // namespace onward::ort
