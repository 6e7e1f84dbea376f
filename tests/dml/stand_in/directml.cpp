// A stand-in for DirectML.dll, for tests under Wine: its COM interfaces, over the interpreter. As
// the real one does, it answers a misuse by removing the device.
//
// | Variable | |
// |---|---|
// | STAND_IN_LEVEL | The feature level: 5 by default |
// | STAND_IN_HANGS | If it is set when an operator is dispatched, the device is lost |

#include <algorithm>
#include <cfenv>
#include <cstdio>
#include <memory>
#include <span>

#include "../interpreter/operator.h"
#include "command_lists.h"

namespace onward::dml::stand_in {
namespace {

using interpreter::expect;
using Bytes = std::vector<std::byte>;
using Bindings = std::vector<BufferBinding>;

/// Each operator needs some of everything, so that the provider must supply it.
constexpr uint32_t kDescriptors = 700;
constexpr uint64_t kAlignment = 256;

int setting(const char* name, int otherwise) {
  char digit[2] = {};
  return GetEnvironmentVariableA(name, digit, sizeof digit) == 1 ? digit[0] - '0' : otherwise;
}

struct Shared {
  Executor executor;
  HRESULT removal = S_OK;

  template <class Work>
  HRESULT guarded(const Work& work) {
    try {
      if (SUCCEEDED(removal)) work();
    } catch (const interpreter::Refusal& refusal) {
      std::fprintf(stderr, "DirectML would refuse this: %s\n", refusal.what());
      removal = E_INVALIDARG;
    }
    return SUCCEEDED(removal) ? S_OK : DXGI_ERROR_DEVICE_REMOVED;
  }
};

template <class Interface>
struct Object : Interface {
  virtual ~Object() = default;

  HRESULT STDMETHODCALLTYPE QueryInterface(REFIID, void**) override { return E_NOINTERFACE; }
  ULONG STDMETHODCALLTYPE AddRef() override { return ++references; }
  ULONG STDMETHODCALLTYPE Release() override {
    const ULONG left = --references;
    if (left == 0) delete this;
    return left;
  }
  HRESULT STDMETHODCALLTYPE GetPrivateData(REFGUID, UINT*, void*) override { return E_NOTIMPL; }
  HRESULT STDMETHODCALLTYPE SetPrivateData(REFGUID, UINT, const void*) override {
    return E_NOTIMPL;
  }
  HRESULT STDMETHODCALLTYPE SetPrivateDataInterface(REFGUID, IUnknown*) override {
    return E_NOTIMPL;
  }
  HRESULT STDMETHODCALLTYPE SetName(PCWSTR) override { return E_NOTIMPL; }

  ULONG references = 1;
  std::shared_ptr<Shared> shared;
};

template <class Interface>
struct Child : Object<Interface> {
  HRESULT STDMETHODCALLTYPE GetDevice(REFIID, void**) override { return E_NOTIMPL; }
};

struct Operator : Child<IDMLOperator> {
  std::shared_ptr<interpreter::Operator> op;
};

/// Its persistent resource holds the inputs that it owns.
struct CompiledOperator : Child<IDMLCompiledOperator> {
  BindingProperties* STDMETHODCALLTYPE GetBindingProperties(BindingProperties* result) override {
    *result = {kDescriptors, op->inputs().size() * 1024, offset_of(op->inputs().size())};
    return result;
  }

  uint64_t offset_of(size_t input) const {
    uint64_t offset = 0;
    for (const interpreter::View& view : std::span(op->inputs()).first(input))
      offset += view.is_owned ? view.total_bytes : 0;
    return offset;
  }

  std::shared_ptr<interpreter::Operator> op;
  bool is_initialized = false;
};

struct Initializer : Child<IDMLOperatorInitializer> {
  BindingProperties* STDMETHODCALLTYPE GetBindingProperties(BindingProperties* result) override {
    *result = {1, kAlignment, 0};
    return result;
  }

  ComPtr<CompiledOperator> target;
};

BufferBinding buffer_of(const BindingDesc& binding) {
  expect(binding.Type != BindingType::kBufferArray, "an array is bound where a buffer is wanted");
  return binding.Type == BindingType::kBuffer ? *static_cast<const BufferBinding*>(binding.Desc)
                                              : BufferBinding();
}

std::vector<interpreter::Range> ranges_of(const Bindings& bindings) {
  std::vector<interpreter::Range> ranges;
  for (const auto& [buffer, offset, bytes] : bindings)
    ranges.push_back({buffer, buffer != nullptr ? buffer->GetDesc().Width : 0, offset, bytes});
  return ranges;
}

void expect_room(const BufferBinding& binding, uint64_t bytes) {
  expect(bytes == 0 || (binding.Buffer != nullptr && binding.Offset % kAlignment == 0 &&
                        binding.SizeInBytes >= bytes &&
                        binding.Offset + binding.SizeInBytes <= binding.Buffer->GetDesc().Width),
         "the temporary or the persistent resource is missing, too small or not aligned");
}

struct BindingTable : Child<IDMLBindingTable> {
  void STDMETHODCALLTYPE BindInputs(UINT count, const BindingDesc* given) override {
    shared->guarded([&] {
      if (dynamic_cast<Initializer*>(description.Dispatchable) == nullptr)
        return read(count, given, inputs);
      expect(count == 1 && given->Type == BindingType::kBufferArray,
             "an initializer takes one array for each operator");
      const auto& array = *static_cast<const BufferArrayBinding*>(given->Desc);
      inputs.assign(array.Bindings, array.Bindings + array.BindingCount);
    });
  }
  void STDMETHODCALLTYPE BindOutputs(UINT count, const BindingDesc* given) override {
    shared->guarded([&] { read(count, given, outputs); });
  }
  void STDMETHODCALLTYPE BindTemporaryResource(const BindingDesc* given) override {
    shared->guarded([&] { temporary = buffer_of(*given); });
  }
  void STDMETHODCALLTYPE BindPersistentResource(const BindingDesc* given) override {
    shared->guarded([&] { persistent = buffer_of(*given); });
  }
  HRESULT STDMETHODCALLTYPE Reset(const BindingTableDesc* given) override {
    return shared->guarded([&] {
      description = given != nullptr ? *given : BindingTableDesc();
      inputs = outputs = {};
      temporary = persistent = {};
    });
  }

  static void read(UINT count, const BindingDesc* given, Bindings& target) {
    target.resize(count);
    std::transform(given, given + count, target.begin(), buffer_of);
  }

  std::vector<ID3D12Resource*> buffers() const {
    std::vector<ID3D12Resource*> all;
    for (const Bindings& list : {inputs, outputs, Bindings{temporary, persistent}}) {
      for (const BufferBinding& each : list) all.push_back(each.Buffer);
    }
    std::erase(all, nullptr);
    return all;
  }

  BindingTableDesc description = {};
  Bindings inputs;
  Bindings outputs;
  BufferBinding temporary = {};
  BufferBinding persistent = {};
};

struct Recorder : Child<IDMLCommandRecorder> {
  void STDMETHODCALLTYPE RecordDispatch(ID3D12CommandList* given, IDMLDispatchable* dispatchable,
                                        IDMLBindingTable* bindings) override {
    if (setting("STAND_IN_HANGS", 0) != 0) shared->removal = DXGI_ERROR_DEVICE_HUNG;
    shared->guarded([&] {
      const auto& table = *static_cast<BindingTable*>(bindings);
      BindingProperties needs = {};
      dispatchable->GetBindingProperties(&needs);
      expect(table.description.Dispatchable == dispatchable &&
                 table.description.SizeInDescriptors >= needs.RequiredDescriptorCount,
             "the binding table is another's, or has too few descriptors");
      expect_room(table.temporary, needs.TemporaryResourceSize);
      expect_room(table.persistent, needs.PersistentResourceSize);
      shared->executor.check_ready(table.buffers(), table.description.GPUDescriptorHandle,
                                   table.description.SizeInDescriptors);
      shared->executor.catch_up(*static_cast<ID3D12GraphicsCommandList*>(given));
      if (const auto* initializer = dynamic_cast<Initializer*>(dispatchable))
        return initialize(*initializer->target.Get(), table);
      execute(*static_cast<CompiledOperator*>(dispatchable), table);
    });
  }

  void initialize(CompiledOperator& target, const BindingTable& table) {
    target.op->check_initialization(ranges_of(table.inputs));
    target.is_initialized = true;
    const uint64_t bytes = target.offset_of(target.op->inputs().size());
    if (bytes == 0) return;
    expect(table.outputs.size() == 1, "an initializer has one output for each operator");
    expect_room(table.outputs[0], bytes);
    Bytes all;
    for (size_t i = 0; i < table.inputs.size(); ++i) {
      if (table.inputs[i].Buffer == nullptr) continue;
      const Bytes weights = shared->executor.read(table.inputs[i]);
      std::copy_n(weights.begin(), target.op->inputs()[i].total_bytes, std::back_inserter(all));
    }
    shared->executor.write(table.outputs[0], all);
  }

  void execute(const CompiledOperator& compiled, const BindingTable& table) {
    const interpreter::Operator& op = *compiled.op;
    expect(compiled.is_initialized, "an operator is dispatched before it is initialized");
    op.check_execution(ranges_of(table.inputs), ranges_of(table.outputs));
    const auto contents = [&](const BufferBinding& each) {
      return each.Buffer != nullptr ? shared->executor.read(each) : Bytes();
    };
    Bytes persistent = contents(table.persistent);
    std::vector<Bytes> memory;
    std::vector<std::byte*> inputs;
    std::vector<std::byte*> outputs;
    for (const interpreter::View& view : op.outputs())
      outputs.push_back(memory.emplace_back(view.total_bytes).data());
    for (size_t i = 0; i < op.inputs().size(); ++i) {
      inputs.push_back(op.inputs()[i].is_owned
                           ? &persistent[compiled.offset_of(i)]
                           : memory.emplace_back(contents(table.inputs[i])).data());
    }
    // Windows rounds a long double to 53 bits, which would spoil products of integers.
    std::fenv_t before;
    std::fegetenv(&before);
    std::fesetenv(FE_PC64_ENV);
    op.run(inputs, outputs);
    std::fesetenv(&before);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (op.outputs()[i]) shared->executor.write(table.outputs[i], memory[i]);
    }
  }
};

struct Device : Object<IDMLDevice> {
  HRESULT STDMETHODCALLTYPE CheckFeatureSupport(Feature feature, UINT query_bytes,
                                                const void* query, UINT bytes,
                                                void* answer) override {
    if (bytes != 4) return E_INVALIDARG;
    if (feature == Feature::kDataTypeSupport) {
      if (query_bytes != sizeof(DataType)) return E_INVALIDARG;
      *static_cast<Bool*>(answer) = *static_cast<const DataType*>(query) != DataType::kFloat64;
      return S_OK;
    }
    if (query_bytes != sizeof(FeatureLevelsQuery)) return E_INVALIDARG;
    const auto& [count, levels] = *static_cast<const FeatureLevelsQuery*>(query);
    FeatureLevel best = {};
    for (const FeatureLevel each : std::span(levels, count))
      best = each <= level ? std::max(best, each) : best;
    *static_cast<FeatureLevel*>(answer) = best;
    return S_OK;
  }
  HRESULT STDMETHODCALLTYPE CreateOperator(const OperatorDesc* description, REFIID id,
                                           void** result) override {
    return make<Operator>(id, result, [&](Operator& made) {
      made.op = std::make_shared<interpreter::Operator>(*description, level);
    });
  }
  HRESULT STDMETHODCALLTYPE CompileOperator(IDMLOperator* source, ExecutionFlags, REFIID id,
                                            void** result) override {
    return make<CompiledOperator>(
        id, result, [&](CompiledOperator& made) { made.op = static_cast<Operator*>(source)->op; });
  }
  HRESULT STDMETHODCALLTYPE CreateOperatorInitializer(UINT count,
                                                      IDMLCompiledOperator* const* targets,
                                                      REFIID id, void** result) override {
    return make<Initializer>(id, result, [&](Initializer& made) {
      expect(count == 1, "the stand-in initializes one operator at a time");
      made.target = static_cast<CompiledOperator*>(targets[0]);
    });
  }
  HRESULT STDMETHODCALLTYPE CreateCommandRecorder(REFIID id, void** result) override {
    return make<Recorder>(id, result, [](Recorder&) {});
  }
  HRESULT STDMETHODCALLTYPE CreateBindingTable(const BindingTableDesc* description, REFIID id,
                                               void** result) override {
    return make<BindingTable>(id, result, [&](BindingTable& made) { made.Reset(description); });
  }
  HRESULT STDMETHODCALLTYPE Evict(UINT, IDMLDeviceChild* const*) override { return E_NOTIMPL; }
  HRESULT STDMETHODCALLTYPE MakeResident(UINT, IDMLDeviceChild* const*) override {
    return E_NOTIMPL;
  }
  HRESULT STDMETHODCALLTYPE GetDeviceRemovedReason() override { return shared->removal; }

  template <class Class, class Fill>
  HRESULT make(REFIID id, void** result, const Fill& fill) {
    if (id != Class::kId) return E_NOINTERFACE;
    return shared->guarded([&] {
      auto made = std::make_unique<Class>();
      made->shared = shared;
      fill(*made);
      *result = made.release();
    });
  }

  FeatureLevel level = static_cast<FeatureLevel>(setting("STAND_IN_LEVEL", 5) << 12);
};

}  // namespace

extern "C" __declspec(dllexport) HRESULT WINAPI
    DMLCreateDevice(ID3D12Device* device, int32_t, REFIID id, void** result) {
  if (id != IDMLDevice::kId) return E_NOINTERFACE;
  auto* made = new Device;
  made->shared = std::make_shared<Shared>(Shared{Executor(device)});
  *result = made;
  return S_OK;
}

}  // namespace onward::dml::stand_in
