// A plug-in provider for onnxruntime, written against its own headers, which the tests run on both
// hosts. It compiles regions of Add, Mul and Relu on float tensors of one shape, and has a kernel
// for Neg. Its memory is reached through handles, so a host that reads or offsets one fails.
//
// Options: copy_constants=1 has it keep the weights itself; one_region=1 asks for all its nodes as
// one region, even if others lie between them; fail=compile or fail=compute reports an error there.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

// The checks of exceptions do not see that `guarded` catches them.
// NOLINTBEGIN(bugprone-unhandled-exception-at-new,bugprone-exception-escape)
namespace {

constexpr const char* kName = "ChainExecutionProvider";
constexpr uint32_t kVendorId = 0xC4A1;

template <class Work>
OrtStatus* guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

/// A handle is the complement of its block's address.
void* flipped(const void* pointer) {
  return reinterpret_cast<void*>(~reinterpret_cast<uintptr_t>(pointer));
}

template <class Value>
void* bytes_of(const Value& value) {
  const void* data = value.GetTensorRawData();
  const bool is_ours = value.GetTensorMemoryInfo().GetDeviceType() == OrtMemoryInfoDeviceType_GPU;
  return is_ours ? flipped(data) : const_cast<void*>(data);
}

struct Array {
  std::vector<int64_t> shape;
  std::vector<float> numbers;

  static Array of(Ort::ConstValue value) {
    const auto info = value.GetTensorTypeAndShapeInfo();
    const auto* numbers = static_cast<const float*>(bytes_of(value));
    return {info.GetShape(), {numbers, numbers + info.GetElementCount()}};
  }
  static Array of_input(Ort::KernelContext context, size_t i) {
    if (context.GetInput(i).GetTensorMemoryInfo().GetDeviceType() != OrtMemoryInfoDeviceType_GPU)
      throw std::runtime_error("an input is not on the device");
    return of(context.GetInput(i));
  }
  void write(Ort::KernelContext context, size_t i) const {
    std::ranges::copy(numbers, static_cast<float*>(bytes_of(context.GetOutput(i, shape))));
  }
};

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const auto& value : values) names.push_back(value.GetName());
  return names;
}

struct Region : OrtNodeComputeInfo {
  struct Step {
    std::string op;
    std::vector<std::string> inputs;
    std::string output;
  };

  Region(Ort::ConstGraph graph, Ort::ConstNode fused, bool copies_constants, bool fails)
      : OrtNodeComputeInfo{ORT_API_VERSION, create_state, compute, release_state},
        name(fused.GetName()),
        inputs(names_of(fused.GetInputs())),
        outputs(names_of(fused.GetOutputs())),
        fails(fails) {
    for (const auto& node : graph.GetNodes()) {
      steps.push_back(
          {node.GetOperatorType(), names_of(node.GetInputs()), node.GetOutputs()[0].GetName()});
      for (const auto& input : node.GetInputs()) {
        Ort::ConstValue contents;
        if (!copies_constants || !input.IsConstantInitializer()) continue;
        Ort::ThrowOnError(input.GetInitializer(contents));
        constants[input.GetName()] = Array::of(contents);
      }
    }
  }

  static OrtStatus* create_state(OrtNodeComputeInfo* self, OrtNodeComputeContext* context,
                                 void** state) {
    return guarded([&] {
      if (static_cast<Region*>(self)->name != Ort::GetEpApi().NodeComputeContext_NodeName(context))
        throw std::runtime_error("the context is another node's");
      *state = new std::map<std::string, Array>(static_cast<Region*>(self)->constants);
    });
  }
  static void release_state(OrtNodeComputeInfo*, void* state) {
    delete static_cast<std::map<std::string, Array>*>(state);
  }
  static OrtStatus* compute(OrtNodeComputeInfo* self, void* state, OrtKernelContext* context) {
    return guarded([&] {
      static_cast<Region*>(self)->run(*static_cast<std::map<std::string, Array>*>(state),
                                      Ort::KernelContext(context));
    });
  }

  void run(std::map<std::string, Array> values, Ort::KernelContext context) const {
    if (fails) throw std::runtime_error("the device has gone");
    for (size_t i = 0; i < inputs.size(); ++i) values[inputs[i]] = Array::of_input(context, i);
    for (const auto& [op, operands, output] : steps) {
      Array result = values.at(operands[0]);
      const Array& other = values.at(operands.back());
      for (size_t i = 0; i < result.numbers.size(); ++i) {
        float& x = result.numbers[i];
        const float y = other.numbers.at(i);
        x = op == "Add" ? x + y : op == "Mul" ? x * y : std::max(x, 0.0F);
      }
      values[output] = result;
    }
    for (size_t i = 0; i < outputs.size(); ++i) values.at(outputs[i]).write(context, i);
  }

  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool fails;
  std::vector<Step> steps;
  std::map<std::string, Array> constants;
};

void negate(Ort::KernelContext context) {
  Array x = Array::of_input(context, 0);
  for (float& number : x.numbers) number = -number;
  x.write(context, 0);
}

void copy_input(Ort::KernelContext context) { Array::of(context.GetInput(0)).write(context, 0); }

template <void (*kCompute)(Ort::KernelContext)>
OrtStatus* create_kernel(void*, const OrtKernelInfo*, OrtKernelImpl** made) {
  const auto compute = [](OrtKernelImpl*, OrtKernelContext* context) noexcept {
    return guarded([&] { kCompute(Ort::KernelContext(context)); });
  };
  *made = new OrtKernelImpl{ORT_API_VERSION, 0, compute,
                            [](OrtKernelImpl* self) noexcept { delete self; }};
  return nullptr;
}

Ort::KernelRegistry make_kernels() {
  const OrtDataType* float32 = nullptr;
  Ort::ThrowOnError(
      Ort::GetEpApi().GetTensorDataType(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &float32));
  Ort::KernelRegistry kernels;
  const auto add = [&](const char* op, int opset, OrtMemType input, OrtMemType output,
                       OrtKernelCreateFunc create) {
    Ort::KernelDefBuilder b;
    b.SetOperatorType(op).SetDomain("").SetSinceVersion(opset, opset).SetExecutionProvider(kName);
    b.SetInputMemType(0, input).SetOutputMemType(0, output).AddTypeConstraint("T", float32);
    Ort::ThrowOnError(kernels.AddKernel(b.Build(), create, nullptr));
  };
  add("Neg", 13, OrtMemTypeDefault, OrtMemTypeDefault, create_kernel<negate>);
  // onnxruntime puts these two nodes at the device's borders.
  add("MemcpyFromHost", 1, OrtMemTypeCPUInput, OrtMemTypeDefault, create_kernel<copy_input>);
  add("MemcpyToHost", 1, OrtMemTypeDefault, OrtMemTypeCPUOutput, create_kernel<copy_input>);
  return kernels;
}

bool can_compile(Ort::ConstNode node) {
  const std::string op = node.GetOperatorType();
  if (op != "Add" && op != "Mul" && op != "Relu") return false;
  const auto result = node.GetOutputs()[0].TypeInfo().GetTensorTypeAndShapeInfo();
  return std::ranges::all_of(node.GetInputs(), [&](const auto& input) {
    const auto operand = input.TypeInfo().GetTensorTypeAndShapeInfo();
    return operand.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT &&
           operand.GetShape() == result.GetShape();
  });
}

struct Provider : OrtEp {
  explicit Provider(Ort::ConstSessionOptions options) : OrtEp{ORT_API_VERSION} {
    const auto option = [&](const std::string& key) {
      return options.GetConfigEntryOrDefault(("ep.chainexecutionprovider." + key).c_str(), "");
    };
    copies_constants = option("copy_constants") == "1";
    wants_one_region = option("one_region") == "1";
    failure = option("fail");

    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph,
                       OrtEpGraphSupportInfo* support) noexcept {
      return guarded(
          [&] { static_cast<Provider*>(self)->choose(Ort::ConstGraph(graph), support); });
    };
    Compile = [](OrtEp* table, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** made, OrtNode**) noexcept {
      return guarded([&] {
        const auto& self = *static_cast<Provider*>(table);
        if (self.failure == "compile") throw std::runtime_error("the compiler has no licence");
        for (size_t i = 0; i < count; ++i) {
          made[i] = new Region(Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]),
                               self.copies_constants, self.failure == "compute");
        }
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** made, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<Region*>(made[i]);
    };
    GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** out) noexcept -> OrtStatus* {
      *out = static_cast<Provider*>(self)->kernels;
      return nullptr;
    };
  }

  /// Consecutive nodes make a region, since no path can leave them and come back.
  void choose(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) const {
    const OrtEpApi& api = Ort::GetEpApi();
    const OrtNodeFusionOptions options = {ORT_API_VERSION, copies_constants};
    std::vector<const OrtNode*> region;
    const auto close = [&] {
      if (!region.empty())
        Ort::ThrowOnError(
            api.EpGraphSupportInfo_AddNodesToFuse(support, region.data(), region.size(), &options));
      region.clear();
    };
    for (const auto& node : graph.GetNodes()) {
      if (can_compile(node)) {
        region.push_back(node);
        continue;
      }
      if (!wants_one_region) close();
      const OrtKernelDef* kernel = nullptr;
      Ort::ThrowOnError(api.EpGraphSupportInfo_LookUpKernel(support, node, &kernel));
      if (kernel != nullptr) Ort::ThrowOnError(api.EpGraphSupportInfo_AddSingleNode(support, node));
    }
    close();
  }

  bool copies_constants;
  bool wants_one_region;
  std::string failure;
  Ort::KernelRegistry kernels = make_kernels();
};

struct Allocator : OrtAllocator {
  explicit Allocator(const OrtMemoryInfo* memory) : OrtAllocator{ORT_API_VERSION}, memory(memory) {
    Alloc = [](OrtAllocator*, size_t bytes) { return flipped(new std::byte[bytes]); };
    Reserve = Alloc;
    Free = [](OrtAllocator*, void* handle) { delete[] static_cast<std::byte*>(flipped(handle)); };
    Info = [](const OrtAllocator* self) { return static_cast<const Allocator*>(self)->memory; };
  }

  const OrtMemoryInfo* memory;
};

OrtStatus* create_transfer(OrtEpFactory*, OrtDataTransferImpl** made) noexcept {
  *made = new OrtDataTransferImpl{
      ORT_API_VERSION, [](OrtDataTransferImpl* self) noexcept { delete self; },
      [](const OrtDataTransferImpl*, const OrtMemoryDevice* a, const OrtMemoryDevice* b) noexcept {
        const auto vendor_of = Ort::GetEpApi().MemoryDevice_GetVendorId;
        return vendor_of(a) == kVendorId || vendor_of(b) == kVendorId;
      },
      [](OrtDataTransferImpl*, const OrtValue** sources, OrtValue** targets, OrtSyncStream**,
         size_t count) noexcept {
        return guarded([&] {
          for (size_t i = 0; i < count; ++i) {
            const Ort::ConstValue source(sources[i]);
            std::memcpy(bytes_of(Ort::ConstValue(targets[i])), bytes_of(source),
                        source.GetTensorSizeInBytes());
          }
        });
      }};
  return nullptr;
}

struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{ORT_API_VERSION} {
    GetName = [](const OrtEpFactory*) noexcept { return kName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Onward's tests"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return kVendorId; };
    GetVersion = [](const OrtEpFactory*) noexcept { return "1.0.0"; };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                             size_t count, OrtEpDevice** found, size_t,
                             size_t* found_count) noexcept {
      return guarded([&] {
        const auto* const cpu = std::find_if(hardware, hardware + count, [](const auto* each) {
          return Ort::GetApi().HardwareDevice_Type(each) == OrtHardwareDeviceType_CPU;
        });
        const Ort::KeyValuePairs defaults({{"copy_constants", "0"}, {"one_region", "0"}});
        Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(self, *cpu, nullptr, defaults, found));
        *found_count = 1;
        Ort::ThrowOnError(
            Ort::GetEpApi().EpDevice_AddAllocatorInfo(*found, static_cast<Factory*>(self)->memory));
      });
    };
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                  size_t, const OrtSessionOptions* options, const OrtLogger*,
                  OrtEp** made) noexcept {
      return guarded([&] { *made = new Provider(Ort::ConstSessionOptions(options)); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** made) noexcept {
      return guarded([&] { *made = new Allocator(static_cast<Factory*>(self)->memory); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* made) noexcept {
      delete static_cast<Allocator*>(made);
    };
    CreateDataTransfer = create_transfer;
  }

  Ort::MemoryInfo memory{
      "Chain", OrtMemoryInfoDeviceType_GPU, kVendorId, 0, OrtDeviceMemoryType_DEFAULT,
      0,       OrtDeviceAllocator};
};

}  // namespace
// NOLINTEND(bugprone-unhandled-exception-at-new,bugprone-exception-escape)

extern "C" {

[[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base,
                                                            const OrtLogger*, OrtEpFactory** made,
                                                            size_t, size_t* count) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  return guarded([&] {
    *made = new Factory;
    *count = 1;
  });
}

[[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}
}
