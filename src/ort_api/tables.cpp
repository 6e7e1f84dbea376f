#include "ort_api/tables.h"

#include "base/system/log.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {

// Each of these is defined in the file that serves those slots.
void serve_statuses();
void serve_key_values();
void serve_loggers();
void serve_memory();
void serve_type_infos();
void serve_tensors();
void serve_containers();
void serve_attributes();
void serve_options();
void serve_kernel_infos();
void serve_kernel_contexts();
void serve_custom_operators();
void serve_standalone_operators();
void serve_hardware();
void serve_ep_devices();
void serve_graph_views();
void serve_kernel_registries();
void serve_regions();
void serve_environments();
void serve_providers();
void serve_sessions();
void serve_runs();
void serve_adapters();
void serve_model_editor();

namespace {

/// Programs check the minor version against the one that they were built for.
constexpr const char* kVersionString = "1.32.0";
constexpr const char* kVersionForPlugIns = "1.26.0";
static_assert(kNewestVersion == 32 && kDeclaredVersion == 26);

OrtStatus* not_implemented(std::string_view table, std::string_view function) noexcept {
  try {
    fail(ErrorCode::kNotImplemented,
         "Onward does not implement {}::{}; its page on onnxruntime's library says what to use",
         table, function);
  } catch (...) {
    return status_of(std::current_exception());
  }
}

template <auto kSlot, class Slot = decltype(kSlot)>
struct Missing;

template <auto kSlot, class Table, class Result, class... Given>
struct Missing<kSlot, Result (*Table::*)(Given...)> {
  static Result call(Given...) noexcept {
    if constexpr (std::is_same_v<Result, OrtStatus*>) {
      return not_implemented(Table::kName, detail::slot_name(kSlot));
    } else {
      return Result();
    }
  }
};

/// A function that is newer than the declared ones may return a status, and may not. Those that do
/// are far the more common.
template <class Table>
OrtStatus* later_function() noexcept {
  return not_implemented(Table::kName, "any function that is newer than version 26");
}

template <auto kSlot, class Table>
void fill_if_missing(Table& own, std::vector<std::string>& missing) {
  if (own.*kSlot != nullptr) return;
  own.*kSlot = Missing<kSlot>::call;
  missing.push_back(text("{}::{}", Table::kName, detail::slot_name(kSlot)));
}

#define ONWARD_ORT_FILL(Result, name, ...) fill_if_missing<&Table::name>(table<Table>(), missing);
#define ONWARD_ORT_FILL_TABLE(Name, LIST)             \
  {                                                   \
    using Table = Name;                               \
    LIST(ONWARD_ORT_FILL)                             \
    table<Table>().later.fill(later_function<Table>); \
  }

void serve_tables() {
  serve<&OrtApi::GetEpApi>([]() -> const OrtEpApi* { return &table<OrtEpApi>(); });
  serve<&OrtApi::GetModelEditorApi>(
      []() -> const OrtModelEditorApi* { return &table<OrtModelEditorApi>(); });
  serve<&OrtApi::GetCompileApi>([]() -> const OrtCompileApi* { return &table<OrtCompileApi>(); });
  serve<&OrtApi::GetInteropApi>([]() -> const OrtInteropApi* { return &table<OrtInteropApi>(); });
  serve<&OrtApi::GetBuildInfoString>([]() -> const char* {
    return "ORT Build Info: Onward " ONWARD_VERSION ", in onnxruntime's place";
  });
}

/// Fills in all the tables once, and returns the slots that nothing serves.
const std::vector<std::string>& filled_tables() {
  static const auto* const names = [] {
    for (const auto serve_part : {serve_tables,
                                  serve_statuses,
                                  serve_key_values,
                                  serve_loggers,
                                  serve_memory,
                                  serve_type_infos,
                                  serve_tensors,
                                  serve_containers,
                                  serve_attributes,
                                  serve_options,
                                  serve_kernel_infos,
                                  serve_kernel_contexts,
                                  serve_custom_operators,
                                  serve_standalone_operators,
                                  serve_hardware,
                                  serve_ep_devices,
                                  serve_graph_views,
                                  serve_kernel_registries,
                                  serve_regions,
                                  serve_environments,
                                  serve_providers,
                                  serve_sessions,
                                  serve_runs,
                                  serve_adapters,
                                  serve_model_editor})
      serve_part();
    std::vector<std::string> missing;
    ONWARD_ORT_FILL_TABLE(OrtApi, ONWARD_ORT_API)
    ONWARD_ORT_FILL_TABLE(OrtEpApi, ONWARD_ORT_EP_API)
    ONWARD_ORT_FILL_TABLE(OrtModelEditorApi, ONWARD_ORT_MODEL_EDITOR_API)
    ONWARD_ORT_FILL_TABLE(OrtCompileApi, ONWARD_ORT_COMPILE_API)
    ONWARD_ORT_FILL_TABLE(OrtInteropApi, ONWARD_ORT_INTEROP_API)
    return new std::vector<std::string>(std::move(missing));
  }();
  return *names;
}

const OrtApi* get_api(uint32_t version) {
  if (version >= 1 && version <= kNewestVersion) return &table<OrtApi>();
  Logger().write(Severity::kError,
                 "the program needs version {} of onnxruntime's API, and this Onward has 1 to {}; "
                 "upgrade Onward",
                 version, kNewestVersion);
  return nullptr;
}

}  // namespace

void detail::refuse_null(const char* function, size_t position) {
  fail(ErrorCode::kInvalidArgument, "argument {} of {} is null", position + 1, function);
}

const OrtApiBase& api_base() {
  static constexpr OrtApiBase kBase = {get_api, [] { return kVersionString; }};
  filled_tables();
  return kBase;
}

const OrtApiBase& plug_in_api_base() {
  static constexpr OrtApiBase kBase = {get_api, [] { return kVersionForPlugIns; }};
  filled_tables();
  return kBase;
}

std::vector<std::string> missing_functions() { return filled_tables(); }

}  // namespace onward::ort
