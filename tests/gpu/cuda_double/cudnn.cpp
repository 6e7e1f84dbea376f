// cuDNN's graph API.

#include <algorithm>
#include <fstream>

#include "dnn_descriptor.h"

namespace onward::gpu::cuda::fake {
namespace {

using enum DnnStatus;
using dnn::Kind;
using dnn::Name;
using dnn::Note;
using dnn::Type;

constexpr auto kNotSupported = static_cast<DnnStatus>(3000);

/// The heuristics list these engines, with their notes. Only the last two may be used: the first
/// makes no plan, and the others vary from run to run or lose digits.
const std::vector<std::vector<Note>>& engines() {
  static const std::vector<std::vector<Note>> all = {{},
                                                     {Note::kVaries},
                                                     {Note::kTensorCores, Note::kRoundsSums},
                                                     {Note::kFft},
                                                     {Note::kWinograd, Note::kWinogradTile6},
                                                     {Note::kRoundsInputs},
                                                     {Note::kTensorCores},
                                                     {}};
  return all;
}
constexpr size_t kTensorCoreEngine = 6;

size_t workspace_needed() { return std::stoul(setting("DOUBLE_CUDNN_WORKSPACE", "3000")); }

struct Library {
  Gpu* gpu;
  Handle stream = nullptr;
};

Descriptor& own(Handle handle) { return *as<Shared>(handle); }

void expect_current(Handle library) {
  expect(as<Library>(library).gpu == &world().current(), "a cuDNN handle is another context's");
}

size_t size_of_value(Type type) {
  if (type == Type::kBoolean) return 1;
  return type == Type::kInt64 || type == Type::kDouble || type == Type::kPointer ||
                 type == Type::kHandle
             ? 8
             : 4;
}

/// An engine and its config hold its number, and the graph.
Shared engine_part(Kind kind, uint64_t number, const Descriptor::Values& graph) {
  return std::make_shared<Descriptor>(Descriptor{
      kind, true, {{Name::kId, {Type::kInt64, {number}, {}}}, {Name::kHeuristicsGraph, graph}}});
}

bool has_engines(const Descriptor& graph) {
  const std::string lacks = " " + setting("DOUBLE_CUDNN_LACKS", "") + " ";
  return std::ranges::none_of(graph.operations(), [&](const Shared& each) {
    return lacks.find(text(" {} ", static_cast<int>(each->kind))) != std::string::npos;
  });
}

/// Writes a descriptor as its kind and then its attributes, each of which is a name, a type and
/// values. A handle is left out.
std::string as_json(const Descriptor& descriptor) {
  std::vector<std::string> parts = {std::to_string(static_cast<int>(descriptor.kind))};
  for (const auto& [name, values] : descriptor.attributes) {
    if (values.type == Type::kHandle) continue;
    std::vector<std::string> items;
    for (const uint64_t word : values.words) items.push_back(std::to_string(word));
    for (const Shared& each : values.descriptors) items.push_back(as_json(*each));
    parts.push_back(
        text("[{}, {}, [{}]]", static_cast<int>(name), static_cast<int>(values.type), join(items)));
  }
  return text("[{}]", join(parts));
}

/// A test asks the real cuDNN about each graph that has been given a plan here.
void log_graph(const Descriptor& graph) {
  const std::string json = as_json(graph);
  std::ofstream(text("{}/graph-{:x}-{}.json", setting("DOUBLE_FOLDER"),
                     std::hash<std::string>()(json), world().current().capability))
      << json;
}

}  // namespace

EXPORT size_t cudnnGetVersion() { return std::stoul(setting("DOUBLE_CUDNN", "91900")); }
EXPORT size_t cudnnGetCudartVersion() { return std::stoul(setting("DOUBLE_CUDNN_CUDA", "13000")); }

EXPORT DnnStatus cudnnCreate(Handle* handle) {
  CALL(DnnStatus);
  *handle = new Library{&world().current()};
  return kSuccess;
}

EXPORT DnnStatus cudnnDestroy(Handle handle) {
  delete &as<Library>(handle);
  return kSuccess;
}

EXPORT DnnStatus cudnnSetStream(Handle handle, Handle stream) {
  CALL(DnnStatus);
  as<Library>(handle).stream = &world().stream(stream);
  return kSuccess;
}

EXPORT const char* cudnnGetErrorString(DnnStatus status) {
  return status == kNotSupported ? "CUDNN_STATUS_NOT_SUPPORTED" : "CUDNN_STATUS_EXECUTION_FAILED";
}

EXPORT DnnStatus cudnnBackendCreateDescriptor(Kind kind, Handle* handle) {
  const std::lock_guard lock(world().mutex);
  *handle = make_object(std::make_shared<Descriptor>(Descriptor{kind}));
  return kSuccess;
}

EXPORT DnnStatus cudnnBackendDestroyDescriptor(Handle handle) {
  return destroy_object<Shared, DnnStatus>(handle);
}

EXPORT DnnStatus cudnnBackendSetAttribute(Handle handle, Name name, Type type, int64_t count,
                                          const void* given) {
  const std::lock_guard lock(world().mutex);
  Descriptor::Values values = {type, {}, {}};
  for (int64_t i = 0; i < count; ++i) {
    if (type == Type::kDescriptor) {
      values.descriptors.push_back(as<Shared>(static_cast<const Handle*>(given)[i]));
    } else {
      std::memcpy(&values.words.emplace_back(),
                  static_cast<const std::byte*>(given) + i * size_of_value(type),
                  size_of_value(type));
    }
  }
  check_attribute(own(handle), name, values);
  if (type == Type::kHandle) expect_current(*static_cast<const Handle*>(given));
  own(handle).attributes[name] = std::move(values);
  return kSuccess;
}

EXPORT DnnStatus cudnnBackendFinalize(Handle handle) {
  CALL(DnnStatus);
  Descriptor& descriptor = own(handle);
  check_descriptor(descriptor);
  if (descriptor.kind == Kind::kPlan) {
    const Descriptor& config = descriptor.part(Name::kPlanConfig);
    if (config.id() == 0) return kNotSupported;
    log_graph(config.part(Name::kHeuristicsGraph));
  }
  descriptor.is_final = true;
  return kSuccess;
}

EXPORT DnnStatus cudnnBackendGetAttribute(Handle handle, Name name, Type type, int64_t room,
                                          int64_t* count, void* values) {
  CALL(DnnStatus);
  const Descriptor& descriptor = own(handle);
  expect(descriptor.is_final && room > 0, "a descriptor is read before it is finalized");
  const auto asks = [&](Kind kind, Name its_name, Type its_type) {
    return descriptor.kind == kind && name == its_name && type == its_type;
  };
  const auto give = [&](Kind kind, int64_t number) {
    Shared& target = as<Shared>(static_cast<Handle*>(values)[(*count)++]);
    expect(target->kind == kind, "a descriptor is read into one of another kind");
    target = engine_part(kind, number, descriptor.attributes.at(Name::kHeuristicsGraph));
  };
  *count = 0;
  if (asks(Kind::kHeuristics, Name::kHeuristicsResults, Type::kDescriptor)) {
    const int64_t listed =
        has_engines(descriptor.part(Name::kHeuristicsGraph)) ? std::ssize(engines()) : 0;
    while (*count < std::min(room, listed)) give(Kind::kEngineConfig, *count);
  } else if (asks(Kind::kEngineConfig, Name::kConfigEngine, Type::kDescriptor)) {
    give(Kind::kEngine, descriptor.id());
  } else if (asks(Kind::kEngine, Name::kEngineNotes, Type::kNote)) {
    const std::vector<Note>& notes = engines()[descriptor.id()];
    *count = std::min(room, std::ssize(notes));
    std::copy_n(notes.begin(), *count, static_cast<Note*>(values));
  } else {
    expect(asks(Kind::kPlan, Name::kPlanWorkspace, Type::kInt64),
           "the double cannot give that attribute");
    *static_cast<int64_t*>(values) = static_cast<int64_t>(workspace_needed());
    *count = 1;
  }
  return kSuccess;
}

EXPORT DnnStatus cudnnBackendExecute(Handle library, Handle plan, Handle variant_pack) {
  CALL(DnnStatus);
  expect_current(library);
  const Descriptor& pack = own(variant_pack);
  expect(own(plan).kind == Kind::kPlan && own(plan).is_final && pack.kind == Kind::kVariantPack &&
             pack.is_final,
         "a plan or its operands are not finalized");
  const Descriptor& config = own(plan).part(Name::kPlanConfig);
  const auto engine = static_cast<size_t>(config.id());
  expect(engine >= kTensorCoreEngine, "an engine that should be passed over was chosen");
  const Shared graph = config.attributes.at(Name::kHeuristicsGraph).descriptors[0];

  std::map<int64_t, void*> addresses;
  for (size_t i = 0; i < pack.ints(Name::kPackIds).size(); ++i)
    addresses[pack.ints(Name::kPackIds)[i]] =
        reinterpret_cast<void*>(pack.ints(Name::kPackPointers)[i]);
  std::set<int64_t> needed;
  for (const Shared& operation : graph->operations()) {
    std::vector<const Descriptor*> tensors = operation->inputs();
    tensors.push_back(&operation->result());
    for (const Descriptor* x : tensors) {
      if (x->is_virtual()) continue;
      needed.insert(x->id());
      expect(addresses.contains(x->id()), "a tensor has no address");
    }
  }
  expect(needed.size() == addresses.size(), "an address is for no tensor");

  const DType dtype = graph->operations()[0]->inputs()[0]->dtype();
  const int bits = engine == kTensorCoreEngine && dtype == DType::kFloat32 ? 10 : 52;
  world()
      .stream(as<Library>(library).stream)
      .submit([=, workspace = pack.get<void*>(Name::kPackWorkspace)] {
        Work work = graph_work(graph, addresses, bits);
        use_workspace(work, workspace, workspace_needed(), workspace_needed());
        return work;
      });
  return kSuccess;
}

}  // namespace onward::gpu::cuda::fake
