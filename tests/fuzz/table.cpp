// The target for onnxruntime's table. Each line of an input is a call, as caller.h describes. What
// follows an empty line is an adapter's file.
//
// The arguments are hostile, but keep to the contract of C: a pointer is null or valid, an array is
// as long as its size says, and an object outlives those that depend on it. No argument is a path,
// and the functions that load a library or call into a plug-in are left out.

#include <charconv>
#include <cstring>
#include <future>

#include "caller.h"
#include "onnx/messages.h"
#include "ort_api/objects/options.h"
#include "ort_api/objects/status.h"

namespace onward::fuzz {
namespace {

using namespace ort;
using Calls = Caller::Calls;
using Names = Array<const char*>;
using Sizes = Array<int64_t>;
using ElementType = ONNXTensorElementDataType;

constexpr size_t kMostCalls = 100;
constexpr size_t kMostBytes = size_t{1} << 16;

const OrtApi& api() { return ort_table(); }
const OrtModelEditorApi& editor() { return *api().GetModelEditorApi(); }

std::string model_of(std::vector<Port> inputs, const Type& result, onnx::NodeMessage node) {
  onnx::ModelMessage model = {.metadata = {.ir_version = 10,
                                           .opsets = {{"", 21}, {"ai.onnx.ml", 1}},
                                           .custom = {{"x", ""}}}};
  if (node.inputs.empty()) node.inputs = {"x"};
  if (node.inputs.size() > 1) model.graph.initializers = {{"w", Tensor::of<float>({1, 2})}};
  node.outputs = {"y"};
  model.graph.nodes.push_back(std::move(node));
  model.graph.outputs = {{"y", result}, inputs[0]};
  model.graph.inputs = std::move(inputs);
  return onnx::serialize_model(model);
}

/// Each model makes "y" from "x", and has both as outputs.
const std::string& model_numbered(size_t number) {
  static const Strings models = [] {
    using enum DType;
    using Declared = std::vector<DeclaredDim>;
    const Port rows = {"x", {kFloat32}, Declared{"n", 2}, {}, {"DATA_BATCH", ""}};
    Strings all = {
        model_of({rows, {"w", {kFloat32}, Declared{2}}}, {kFloat32},
                 {"", "Add", "", "", {"x", "w"}}),
        model_of({rows, {"unused", {kString}, Declared{"n"}}},
                 {kFloat32, Kind::kSequenceOfMaps, kInt64},
                 {"", "ZipMap", "ai.onnx.ml", "", {}, {}, {{{"classlabels_int64s", Ints{3, 4}}}}}),
        model_of({{"x", {kFloat32, Kind::kMap, kInt64}}}, {kFloat32},
                 {"",
                  "DictVectorizer",
                  "ai.onnx.ml",
                  "",
                  {},
                  {},
                  {{{"int64_vocabulary", Ints{0, 1}}}}})};
    for (const Type& type : {Type{kString}, Type{kInt4}, Type{kFloat32, Kind::kSequence},
                             Type{.dtype = kFloat32, .optional = true}})
      all.push_back(model_of({{"x", type}}, type, {"", "Identity"}));
    return all;
  }();
  return models[number % models.size()];
}

/// Traces and optimized models go here.
std::filesystem::path output_folder() { return scratch_folder() / "written"; }
std::string output_path(const char* name) {
  std::filesystem::create_directories(output_folder());
  return output_folder() / name;
}

/// Returns a copy of the options, with one thread and a small memory limit.
OrtSessionOptions modest(const OrtSessionOptions* given) {
  OrtSessionOptions options = given != nullptr ? *given : OrtSessionOptions();
  options.set_threads(1);
  options.set_memory_limit(size_t{4} << 20);
  return options;
}

/// A size that could be served, but is large, would only test the machine.
size_t small_or_vast(size_t bytes) { return bytes > PTRDIFF_MAX ? bytes : bytes % kMostBytes; }

/// This allocator is a program's own, and has little room.
OrtAllocator& own_allocator() {
  static OrtAllocator allocator = {
      1,
      [](OrtAllocator*, size_t bytes) {
        OrtAllocator& usual = default_allocator();
        return bytes < kMostBytes ? usual.Alloc(&usual, bytes) : nullptr;
      },
      [](OrtAllocator*, void* block) { default_allocator().Free(&default_allocator(), block); },
      [](const OrtAllocator*) { return default_allocator().Info(&default_allocator()); }};
  return allocator;
}

void free_block(void* block) { own_allocator().Free(nullptr, block); }

/// Sets each byte of a tensor of numbers, which shows too that they are all there.
OrtStatus* fill(OrtValue* value, bool bit) {
  size_t bytes = 0;
  void* data = nullptr;
  if (OrtStatus* status = api().GetTensorSizeInBytes(value, &bytes)) return status;
  OrtStatus* status = api().GetTensorMutableData(value, &data);
  std::fill_n(static_cast<char*>(data), bytes, bit ? 1 : 0);
  return status;
}

/// Returns how many pairs two lists make.
size_t common(const auto& a, const auto& b) { return std::min(a.size, b.size); }

template <class T>
void add_release(Calls& calls, const char* name, void (*release)(T*)) {
  static void (*const own)(T*) = release;
  calls.releases[typeid(T*)] = [](void* object) { own(static_cast<T*>(object)); };
  if (name == nullptr) return;
  calls.add(
      name, +[](Caller* caller, T* object) {
        if (std::is_same_v<T, OrtSession>) caller->release_all(typeid(OrtIoBinding*));
        caller->forget(object);
        own(object);
      });
}

// clang-format off
#define PLAIN(name) calls.add(#name, api().name);
#define EDITOR(name) calls.add(#name, editor().name);
#define RELEASE(name) add_release(calls, #name, api().name);

/// These functions take no arrays, paths or callbacks.
void add_plain_calls(Calls& calls) {
  add_release(calls, nullptr, api().ReleaseEnv);
  add_release(calls, nullptr, api().ReleaseAllocator);
  RELEASE(ReleaseGraph) RELEASE(ReleaseIoBinding) RELEASE(ReleaseKeyValuePairs)
  RELEASE(ReleaseLoraAdapter) RELEASE(ReleaseMemoryInfo) RELEASE(ReleaseModel)
  RELEASE(ReleaseModelMetadata) RELEASE(ReleaseNode) RELEASE(ReleaseOpAttr)
  RELEASE(ReleaseRunOptions) RELEASE(ReleaseSession) RELEASE(ReleaseSessionOptions)
  RELEASE(ReleaseTensorTypeAndShapeInfo) RELEASE(ReleaseTypeInfo) RELEASE(ReleaseValue)
  RELEASE(ReleaseValueInfo)

  PLAIN(CreateSessionOptions) PLAIN(CloneSessionOptions) PLAIN(SetSessionExecutionMode)
  PLAIN(SetSessionGraphOptimizationLevel) PLAIN(SetIntraOpNumThreads) PLAIN(DisableProfiling)
  PLAIN(DisablePerSessionThreads) PLAIN(SetSessionLogId) PLAIN(SetSessionLogSeverityLevel)
  PLAIN(AddFreeDimensionOverride) PLAIN(AddFreeDimensionOverrideByName) PLAIN(AddInitializer)
  PLAIN(HasSessionConfigEntry) PLAIN(GetSessionOptionsConfigEntries)
  PLAIN(SessionOptionsSetEpSelectionPolicy) PLAIN(UpdateEnvWithCustomLogLevel)

  PLAIN(CreateRunOptions) PLAIN(RunOptionsSetRunLogSeverityLevel) PLAIN(RunOptionsSetRunTag)
  PLAIN(RunOptionsGetRunLogSeverityLevel) PLAIN(RunOptionsGetRunTag) PLAIN(RunOptionsSetTerminate)
  PLAIN(RunOptionsUnsetTerminate) PLAIN(AddRunConfigEntry) PLAIN(GetRunConfigEntry)
  PLAIN(RunOptionsAddActiveLoraAdapter) PLAIN(RunOptionsDisableProfiling)
  PLAIN(CreateKeyValuePairs) PLAIN(AddKeyValuePair) PLAIN(GetKeyValue) PLAIN(RemoveKeyValuePair)

  PLAIN(CreateMemoryInfo) PLAIN(CreateMemoryInfo_V2) PLAIN(CreateCpuMemoryInfo)
  PLAIN(CompareMemoryInfo) PLAIN(MemoryInfoGetName) PLAIN(MemoryInfoGetDeviceType)
  PLAIN(CreateAllocator) PLAIN(AllocatorGetInfo) PLAIN(AllocatorGetStats) PLAIN(RegisterAllocator)
  PLAIN(CreateAndRegisterAllocator) PLAIN(UnregisterAllocator)

  PLAIN(HasValue) PLAIN(IsTensor) PLAIN(GetValueType) PLAIN(GetTypeInfo) PLAIN(GetValueCount)
  PLAIN(GetValue) PLAIN(GetTensorTypeAndShape) PLAIN(GetTensorMemoryInfo) PLAIN(GetTensorData)
  PLAIN(GetTensorElementTypeAndShapeDataReference) PLAIN(FillStringTensorElement)
  PLAIN(GetStringTensorDataLength) PLAIN(GetStringTensorElementLength)

  PLAIN(CreateTensorTypeAndShapeInfo) PLAIN(SetTensorElementType) PLAIN(GetTensorElementType)
  PLAIN(GetDimensionsCount) PLAIN(GetTensorShapeElementCount) PLAIN(GetOnnxTypeFromTypeInfo)
  PLAIN(CastTypeInfoToTensorInfo) PLAIN(CastTypeInfoToSequenceTypeInfo)
  PLAIN(CastTypeInfoToMapTypeInfo) PLAIN(CastTypeInfoToOptionalTypeInfo) PLAIN(GetMapKeyType)
  PLAIN(GetMapValueType) PLAIN(GetSequenceElementType) PLAIN(GetOptionalContainedTypeInfo)

  PLAIN(SessionGetInputCount) PLAIN(SessionGetInputName) PLAIN(SessionGetInputTypeInfo)
  PLAIN(SessionGetOutputName) PLAIN(SessionGetOutputTypeInfo) PLAIN(SessionEndProfiling)
  PLAIN(SessionGetOverridableInitializerName) PLAIN(SessionGetOverridableInitializerTypeInfo)
  PLAIN(SessionGetProfilingStartTimeNs) PLAIN(SessionGetModelMetadata)
  PLAIN(ModelMetadataGetGraphName) PLAIN(ModelMetadataLookupCustomMetadataMap)
  PLAIN(CreateIoBinding) PLAIN(BindInput) PLAIN(BindOutput) PLAIN(BindOutputToDevice)
  PLAIN(ClearBoundInputs) PLAIN(ClearBoundOutputs) PLAIN(SynchronizeBoundInputs)
  PLAIN(RunWithBinding)

  EDITOR(CreateTensorTypeInfo) EDITOR(CreateMapTypeInfo) EDITOR(CreateSequenceTypeInfo)
  EDITOR(CreateOptionalTypeInfo) EDITOR(CreateValueInfo) EDITOR(CreateGraph)
  EDITOR(SessionGetOpsetForDomain) EDITOR(ApplyModelToModelEditorSession)
  PLAIN(OpAttr_GetName) PLAIN(OpAttr_GetType) PLAIN(OpAttr_GetTensorAttributeAsOrtValue)
  PLAIN(GetValueInfoName) PLAIN(GetValueInfoTypeInfo)
}

#undef PLAIN
#undef EDITOR
#undef RELEASE

void add_option_calls(Calls& calls) {
  using Options = OrtSessionOptions;
  calls.add("AddSessionConfigEntry", +[](Options* options, const char* key, const char* value) {
    // The input must not name a file or a folder.
    if (key != nullptr && std::strstr(key, "_file_") != nullptr) value = "";
    return api().AddSessionConfigEntry(options, key, value);
  });
  calls.add("GetSessionConfigEntry", +[](const Options* options, const char* key, Room<char> out) {
    return api().GetSessionConfigEntry(options, key, out.data, &out.size);
  });
  calls.add("SessionOptionsAppendExecutionProvider",
            +[](Options* options, const char* name, Names keys, Names values) {
    return api().SessionOptionsAppendExecutionProvider(options, name, keys.data, values.data,
                                                       common(keys, values));
  });
  calls.add("AddExternalInitializers",
            +[](Options* options, Names names, Array<const OrtValue*> values) {
    return api().AddExternalInitializers(options, names.data, values.data, common(names, values));
  });
  calls.add("SetOptimizedModelFilePath", +[](Options* options) {
    return api().SetOptimizedModelFilePath(options, output_path("optimized.onnx").c_str());
  });
  calls.add("EnableProfiling", +[](Options* options) {
    return api().EnableProfiling(options, output_path("session").c_str());
  });
  calls.add("RunOptionsEnableProfiling", +[](OrtRunOptions* options) {
    return api().RunOptionsEnableProfiling(options, output_path("run").c_str());
  });
  calls.add("CreateLoraAdapter", +[](Caller* caller, OrtLoraAdapter** out) {
    return api().CreateLoraAdapter(scratch_file("adapter", caller->file()).c_str(), nullptr, out);
  });
  calls.add("CreateLoraAdapterFromArray", +[](Caller* caller, OrtLoraAdapter** out) {
    const std::vector<char> bytes(caller->file().begin(), caller->file().end());
    return api().CreateLoraAdapterFromArray(bytes.data(), bytes.size(), nullptr, out);
  });
}

void add_tensor_calls(Calls& calls) {
  calls.add("GetTensorMutableData", fill);
  calls.add("CreateTensorAsOrtValue",
            +[](OrtAllocator* allocator, Sizes shape, ElementType type, OrtValue** out) {
    OrtStatus* status = api().CreateTensorAsOrtValue(allocator, shape.data, shape.size, type, out);
    if (status == nullptr) release(fill(*out, false));
    return status;
  });
  calls.add("CreateTensorWithDataAsOrtValue", +[](const OrtMemoryInfo* memory, Room<char> data,
                                                  Sizes shape, ElementType type, OrtValue** out) {
    return api().CreateTensorWithDataAsOrtValue(memory, data.data, data.size, shape.data,
                                                shape.size, type, out);
  });
  calls.add("CreateTensorWithDataAndDeleterAsOrtValue",
            +[](uint8_t bytes, Sizes shape, ElementType type, OrtValue** out) {
    char* data = static_cast<char*>(allocate(own_allocator(), bytes));
    std::fill_n(data, bytes, 0);
    OrtStatus* status = api().CreateTensorWithDataAndDeleterAsOrtValue(
        &own_allocator(), data, bytes, shape.data, shape.size, type, out);
    if (status != nullptr) free_block(data);
    return status;
  });
  calls.add("TensorAt", +[](OrtValue* value, Sizes index, void** out) {
    OrtStatus* status = api().TensorAt(value, index.data, index.size, out);
    if (status == nullptr) *static_cast<char*>(*out) = 1;
    return status;
  });
  calls.add("CopyTensors",
            +[](const OrtEnv* env, Array<const OrtValue*> sources, Array<OrtValue*> targets) {
    return api().CopyTensors(env, sources.data, targets.data, nullptr, common(sources, targets));
  });
  calls.add("CreateValue", +[](Array<const OrtValue*> parts, ONNXType kind, OrtValue** out) {
    return api().CreateValue(parts.data, parts.size, kind, out);
  });
  calls.add("AllocatorAlloc", +[](OrtAllocator* allocator, size_t bytes, void** out) {
    OrtStatus* status = api().AllocatorAlloc(allocator, small_or_vast(bytes), out);
    return status != nullptr ? status : api().AllocatorFree(allocator, *out);
  });
}

void add_string_and_shape_calls(Calls& calls) {
  using Info = OrtTensorTypeAndShapeInfo;
  calls.add("FillStringTensor", +[](OrtValue* value, Names strings) {
    return api().FillStringTensor(value, strings.data, strings.size);
  });
  calls.add("GetStringTensorContent",
            +[](const OrtValue* value, Room<char> bytes, Room<size_t> offsets) {
    return api().GetStringTensorContent(value, bytes.data, bytes.size, offsets.data, offsets.size);
  });
  calls.add("GetStringTensorElement", +[](const OrtValue* value, size_t index, Room<char> bytes) {
    return api().GetStringTensorElement(value, bytes.size, index, bytes.data);
  });
  calls.add("GetResizedStringTensorElementBuffer",
            +[](OrtValue* value, size_t index, size_t bytes) {
    char* data = nullptr;
    bytes = small_or_vast(bytes);
    OrtStatus* status = api().GetResizedStringTensorElementBuffer(value, index, bytes, &data);
    if (status == nullptr) std::fill_n(data, bytes, '\xFF');
    return status;
  });
  calls.add("SetDimensions", +[](Info* info, Sizes shape) {
    return api().SetDimensions(info, shape.data, shape.size);
  });
  calls.add("SetSymbolicDimensions", +[](Info* info, Names names) {
    return api().SetSymbolicDimensions(info, names.data, names.size);
  });
  calls.add("GetDimensions", +[](const Info* info, Room<int64_t> shape) {
    return api().GetDimensions(info, shape.data, shape.size);
  });
  calls.add("GetSymbolicDimensions", +[](const Info* info, Room<const char*> names) {
    return api().GetSymbolicDimensions(info, names.data, names.size);
  });
}

/// Calls Run or RunAsync, and waits for it. The `targets` may be fewer than the outputs.
template <bool kIsAsync>
OrtStatus* run(Caller* caller, OrtSession* session, const OrtRunOptions* options, Names inputs,
               Array<const OrtValue*> values, Names outputs, Array<OrtValue*> targets) {
  std::vector<OrtValue*> given(outputs.data != nullptr ? outputs.size : 1);
  if (targets.data != nullptr)
    std::copy_n(targets.data, std::min(targets.size, given.size()), given.begin());
  std::vector<OrtValue*> results = given;
  OrtStatus* status = nullptr;
  if constexpr (kIsAsync) {
    using Promise = std::promise<OrtStatus*>;
    Promise promise;
    std::future<OrtStatus*> done = promise.get_future();
    const auto callback = [](void* own, OrtValue**, size_t, OrtStatus* result) {
      Promise(std::move(*static_cast<Promise*>(own))).set_value(result);
    };
    status = api().RunAsync(session, options, inputs.data, values.data, common(inputs, values),
                            outputs.data, results.size(), results.data(), callback, &promise);
    if (status == nullptr) status = done.get();
  } else {
    status = api().Run(session, options, inputs.data, values.data, common(inputs, values),
                       outputs.data, results.size(), results.data());
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (given[i] == nullptr) caller->keep(typeid(OrtValue*), results[i]);
  }
  return status;
}

void add_session_calls(Calls& calls) {
  calls.add("Run", run<false>);
  calls.add("RunAsync", run<true>);
  calls.add("CreateSessionFromArray",
            +[](const OrtEnv* env, size_t model, const OrtSessionOptions* given, OrtSession** out) {
    const std::string& bytes = model_numbered(model);
    const OrtSessionOptions options = modest(given);
    return api().CreateSessionFromArray(env, bytes.data(), bytes.size(), &options, out);
  });
  calls.add("SetEpDynamicOptions", +[](OrtSession* session, Names keys, Names values) {
    return api().SetEpDynamicOptions(session, keys.data, values.data, common(keys, values));
  });
  calls.add("SessionGetMemoryInfoForInputs",
            +[](const OrtSession* session, Room<const OrtMemoryInfo*> out) {
    return api().SessionGetMemoryInfoForInputs(session, out.data, out.size);
  });
  calls.add("GetBoundOutputNames", +[](const OrtIoBinding* bound, OrtAllocator* allocator) {
    char* names = nullptr;
    size_t* lengths = nullptr;
    size_t count = 0;
    OrtStatus* status = api().GetBoundOutputNames(bound, allocator, &names, &lengths, &count);
    free_block(names);
    free_block(lengths);
    return status;
  });
  calls.add("GetBoundOutputValues",
            +[](Caller* caller, const OrtIoBinding* bound, OrtAllocator* allocator) {
    OrtValue** values = nullptr;
    size_t count = 0;
    OrtStatus* status = api().GetBoundOutputValues(bound, allocator, &values, &count);
    for (OrtValue* value : std::span(values, count)) caller->keep(typeid(OrtValue*), value);
    free_block(values);
    return status;
  });
}

/// Calls a function that takes the objects of a list for itself, and sets them to null.
template <class T>
OrtStatus* give_away(Caller* caller, Array<T*> list, FunctionRef<OrtStatus*()> call) {
  const std::vector<T*> before(list.data, list.data + (list.data != nullptr ? list.size : 0));
  for (T* object : before) {
    if (object != nullptr && std::ranges::count(before, object) > 1) return nullptr;
  }
  OrtStatus* status = call();
  for (size_t i = 0; i < before.size(); ++i) {
    if (list.data[i] == nullptr) caller->forget(before[i]);
  }
  return status;
}

/// Follows a call that takes an object for itself if it succeeds.
OrtStatus* gave(Caller* caller, const void* object, OrtStatus* status) {
  if (status == nullptr) caller->forget(object);
  return status;
}

void add_graph_calls(Calls& calls) {
  using Infos = Array<OrtValueInfo*>;
  calls.add("CreateOpAttr", +[](const char* name, OrtOpAttrType type, Sizes numbers, Names strings,
                                OrtOpAttr** out) {
    if (type == ORT_OP_ATTR_STRINGS)
      return api().CreateOpAttr(name, strings.data, static_cast<int>(strings.size), type, out);
    return api().CreateOpAttr(name, numbers.size > 0 ? numbers.data : nullptr,
                              static_cast<int>(numbers.size), type, out);
  });
  calls.add("ReadOpAttr",
            +[](const OrtOpAttr* attribute, OrtOpAttrType type, Room<char> out, size_t* size) {
    return api().ReadOpAttr(attribute, type, out.data, out.size, size);
  });
  calls.add("CreateNode", +[](Caller* caller, const char* op, const char* domain, Names inputs,
                              Names outputs, Array<OrtOpAttr*> attributes, OrtNode** out) {
    return give_away(caller, attributes, [&] {
      return editor().CreateNode(op, domain, "", inputs.data, inputs.size, outputs.data,
                                 outputs.size, attributes.data, attributes.size, out);
    });
  });
  calls.add("SetGraphInputs", +[](Caller* caller, OrtGraph* graph, Infos infos) {
    return give_away(caller, infos,
                     [&] { return editor().SetGraphInputs(graph, infos.data, infos.size); });
  });
  calls.add("SetGraphOutputs", +[](Caller* caller, OrtGraph* graph, Infos infos) {
    return give_away(caller, infos,
                     [&] { return editor().SetGraphOutputs(graph, infos.data, infos.size); });
  });
  calls.add("AddInitializerToGraph",
            +[](Caller* caller, OrtGraph* graph, const char* name, OrtValue* value, bool is_lent) {
    return gave(caller, value, editor().AddInitializerToGraph(graph, name, value, is_lent));
  });
  calls.add("AddNodeToGraph", +[](Caller* caller, OrtGraph* graph, OrtNode* node) {
    return gave(caller, node, editor().AddNodeToGraph(graph, node));
  });
}

void add_model_calls(Calls& calls) {
  using Options = const OrtSessionOptions;
  calls.add("CreateModel", +[](Names domains, Array<int> opsets, OrtModel** out) {
    return editor().CreateModel(domains.data, opsets.data, common(domains, opsets), out);
  });
  calls.add("AddGraphToModel", +[](Caller* caller, OrtModel* model, OrtGraph* graph) {
    return gave(caller, graph, editor().AddGraphToModel(model, graph));
  });
  calls.add("CreateSessionFromModel",
            +[](const OrtEnv* env, const OrtModel* model, Options* given, OrtSession** out) {
    const OrtSessionOptions options = modest(given);
    return editor().CreateSessionFromModel(env, model, &options, out);
  });
  calls.add("CreateModelEditorSessionFromArray",
            +[](const OrtEnv* env, size_t model, Options* options, OrtSession** out) {
    const std::string& bytes = model_numbered(model);
    return editor().CreateModelEditorSessionFromArray(env, bytes.data(), bytes.size(), options,
                                                      out);
  });
  calls.add("FinalizeModelEditorSession", +[](OrtSession* session, Options* given) {
    const OrtSessionOptions options = modest(given);
    return editor().FinalizeModelEditorSession(session, &options, nullptr);
  });
}
// clang-format on

const Calls& all_calls() {
  static const Calls calls = [] {
    Calls all;
    for (const auto add :
         {add_plain_calls, add_option_calls, add_tensor_calls, add_string_and_shape_calls,
          add_session_calls, add_graph_calls, add_model_calls})
      add(all);
    return all;
  }();
  return calls;
}

struct Program {
  explicit Program(std::string_view bytes) {
    const size_t end = bytes.find("\n\n");
    lines = pieces_of(bytes.substr(0, end), '\n');
    if (end != std::string_view::npos) file = bytes.substr(end + 2);
  }

  std::string bytes() const { return text("{}\n\n{}", join(lines, "\n"), file); }

  Strings lines;
  std::string file;
};

void run_program(std::string_view bytes) {
  const Program program(bytes);
  require(program.lines.size() <= kMostCalls, "it is too long");
  std::filesystem::remove_all(output_folder());
  const frontend::Options options = modest_options();
  const Arena::Scope scope(options.session.memory);
  Caller caller(all_calls(), program.file);
  OrtEnv* env = nullptr;
  const auto ignore = [](void*, OrtLoggingLevel, const char*, const char*, const char*,
                         const char*) {};
  check(api().CreateEnvWithCustomLogger(ignore, nullptr, OrtLoggingLevel{2}, "", &env));
  caller.keep(typeid(OrtEnv*), env);
  caller.keep(typeid(OrtAllocator*), &own_allocator());
  caller.keep(typeid(OrtAllocator*), &default_allocator());
  for (const std::string& line : program.lines) caller.call(line);
}

std::string hostile_item(const std::string& old, Hostile& random) {
  constexpr std::array kWords = {"",       "x",          "y",      "w",       "n",
                                 "unused", "DATA_BATCH", "Cpu",    "CPU",     "Hip",
                                 "Cast",   "Reshape",    "Concat", "If",      "ai.onnx",
                                 "{}%s",   "\xFF\xC3",   "axis",   "OpenVINO"};
  int64_t number = 0;
  std::from_chars(old.data(), old.data() + old.size(), number);
  const std::array<std::string, 8> options = {std::to_string(random.integer(number)),
                                              std::to_string(random.integer(number)),
                                              std::to_string(random.below(4)),
                                              std::to_string(random.below(4)),
                                              std::to_string(random.below(28)),
                                              random.pick(kWords),
                                              "null",
                                              text("null{}", random.integer())};
  return random.pick(options);
}

std::string hostile_word(const std::string& old, Hostile& random) {
  Strings items = pieces_of(old, ',');
  if (items.size() < 2 && !random.one_in(4)) return hostile_item(old, random);
  random.edit(items, [&](const std::string& item) { return hostile_item(item, random); });
  if (random.one_in(30) && !items.empty()) items.resize(random.length(0), items[0]);
  return join(items, ",");
}

/// Changes one of an adapter's sizes or offsets.
void mutate_file(std::string& file, Hostile& random) {
  const size_t width = size_t{2} << random.below(3);
  require(file.size() >= width, "mutate the bytes");
  char* place = &file[random.below(file.size() / width) * width];
  int64_t number = 0;
  std::memcpy(&number, place, width);
  number = random.integer(number);
  std::memcpy(place, &number, width);
}

std::string mutate_program(std::string_view bytes, Hostile& random) {
  Program program(bytes);
  Strings& lines = program.lines;
  require(!lines.empty(), "mutate the bytes");
  const auto place = lines.begin() + static_cast<ptrdiff_t>(random.below(lines.size()));
  const size_t choice = random.below(10);
  if (!program.file.empty() && random.one_in(2)) {
    mutate_file(program.file, random);
  } else if (choice == 0) {
    lines.erase(place);
  } else if (choice == 1) {
    lines.insert(place + 1, std::string(random.pick(lines)));
  } else if (choice < 5) {
    std::string line = random.pick(all_calls().by_name).first;
    for (size_t count = random.below(5); count > 0; --count)
      line += " " + (random.one_in(2) ? "0" : hostile_word("", random));
    lines.insert(place + 1, line);
  } else {
    Strings words = pieces_of(*place, ' ');
    const size_t index = 1 + random.below(std::max<size_t>(words.size(), 1));
    words.resize(std::max(words.size(), index + 1));
    words[index] = hostile_word(words[index], random);
    *place = join(words, " ");
  }
  return program.bytes();
}

/// Puts some of the second program's calls among those of the first.
std::string cross_programs(std::string_view a, std::string_view b, Hostile& random) {
  Program program(a);
  const Program other(b);
  const auto any_place = [&](const Strings& lines) {
    return lines.begin() + static_cast<ptrdiff_t>(random.below(lines.size() + 1));
  };
  const auto [first, last] = std::minmax({any_place(other.lines), any_place(other.lines)});
  program.lines.insert(any_place(program.lines), first, last);
  if (program.file.empty() && random.one_in(4)) program.file = other.file;
  return program.bytes();
}

}  // namespace

Target table_target() { return {run_program, mutate_program, cross_programs}; }

}  // namespace onward::fuzz
