// onnxruntime's tables of functions.
#pragma once

#include <array>
#include <string_view>

#include "ort_api/abi/functions.h"
#include "ort_api/abi/types.h"

namespace onward::ort {

/// The slots of this version are declared, and plug-ins are told that the host has it.
constexpr uint32_t kDeclaredVersion = 26;
/// Programs may ask for any version up to this one. Its further slots only return an error.
constexpr uint32_t kNewestVersion = 32;

#define ONWARD_ORT_SLOT(Result, name, ...) Result (*name)(__VA_ARGS__);
#define ONWARD_ORT_NAME(Result, name, ...) #name,
#define ONWARD_ORT_TABLE(Table, LIST)                                                           \
  struct Table {                                                                                \
    static constexpr std::string_view kName = #Table;                                           \
    static constexpr auto kSlotNames = std::to_array<const char*>({LIST(ONWARD_ORT_NAME)});     \
    LIST(ONWARD_ORT_SLOT)                                                                       \
    /* Bindings copy the whole table of their own version, which may be newer than any here. */ \
    std::array<OrtStatus* (*)(), 64> later;                                                     \
  };

ONWARD_ORT_TABLE(OrtApi, ONWARD_ORT_API)
ONWARD_ORT_TABLE(OrtModelEditorApi, ONWARD_ORT_MODEL_EDITOR_API)
ONWARD_ORT_TABLE(OrtCompileApi, ONWARD_ORT_COMPILE_API)
ONWARD_ORT_TABLE(OrtInteropApi, ONWARD_ORT_INTEROP_API)
ONWARD_ORT_TABLE(OrtEpApi, ONWARD_ORT_EP_API)

/// This is what `OrtGetApiBase` returns.
const OrtApiBase& api_base();
/// This has the same tables, but gives `kDeclaredVersion` as its own. A plug-in calls whichever
/// functions that version promises.
const OrtApiBase& plug_in_api_base();

}  // namespace onward::ort
