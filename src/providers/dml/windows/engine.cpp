#include "providers/dml/windows/engine.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/shape.h"
#include "providers/dml/windows/buffer_pool.h"
#include "providers/dml/windows/command_queue.h"

namespace onward::dml {
namespace {

/// This is the size of the buffers through which data goes up and comes back. A larger tensor goes
/// in parts.
constexpr size_t kStagingBytes = size_t{16} << 20;
/// When they run out, the queue is waited for. An operator takes some tens.
constexpr uint32_t kDescriptors = 32768;
/// A list is submitted after this many dispatches, so that the GPU works while the rest is
/// recorded, and no list runs until Windows calls it hung.
constexpr int kDispatchesPerList = 32;
constexpr uint64_t kMostIdleBytes = uint64_t{256} << 20;

ID3D12Resource* buffer_at(Address address) { return static_cast<ID3D12Resource*>(address.handle); }

struct Operator final : Compiled {
  ComPtr<IDMLCompiledOperator> compiled;
  /// Holds what the initializer made, including the weights that it was handed.
  ComPtr<ID3D12Resource> persistent;
  uint64_t persistent_bytes = 0;

  Binding persistent_binding() const { return {{persistent.Get()}, persistent_bytes}; }
};

BindingProperties properties_of(IDMLDispatchable& dispatchable) {
  BindingProperties properties = {};
  dispatchable.GetBindingProperties(&properties);
  return properties;
}

/// Bindings as DirectML takes them.
class Bound {
 public:
  Bound(std::span<const Binding> given, CommandQueue& queue)
      : buffers_(given.size()), list_(given.size()) {
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].address.handle == nullptr) continue;
      buffers_[i] = {buffer_at(given[i].address), given[i].address.offset, given[i].bytes};
      list_[i] = {BindingType::kBuffer, &buffers_[i]};
      queue.transition(buffers_[i].Buffer, D3D12_RESOURCE_STATE_UNORDERED_ACCESS);
    }
  }
  Bound(const Binding& one, CommandQueue& queue) : Bound(std::span(&one, 1), queue) {}

  UINT size() const { return static_cast<UINT>(list_.size()); }
  const BindingDesc* list() const { return list_.data(); }
  BufferArrayBinding array() const { return {size(), buffers_.data()}; }

 private:
  std::vector<BufferBinding> buffers_;
  std::vector<BindingDesc> list_;
};

class Direct3dEngine final : public Engine {
 public:
  explicit Direct3dEngine(Direct3d device)
      : device_(std::move(device)),
        queue_(device_),
        pool_(device_),
        recorder_(device_.make<IDMLCommandRecorder>("making a recorder",
                                                    &IDMLDevice::CreateCommandRecorder)),
        table_(device_.make<IDMLBindingTable>("making a binding table",
                                              &IDMLDevice::CreateBindingTable, nullptr)) {}

  Capabilities capabilities() const override {
    using enum FeatureLevel;
    const std::array levels = {k1, k2, k3, k4, k5};
    const FeatureLevelsQuery query = {levels.size(), levels.data()};
    // The first DirectML did not know this question.
    Capabilities found = {k1};
    device_.dml().CheckFeatureSupport(Feature::kFeatureLevels, sizeof query, &query,
                                      sizeof found.level, &found.level);
    for (int32_t number = 1; number <= static_cast<int32_t>(DataType::kInt64); ++number) {
      Bool has = 0;
      device_.dml().CheckFeatureSupport(Feature::kDataTypeSupport, sizeof number, &number,
                                        sizeof has, &has);
      if (has != 0) found.types.insert(static_cast<DataType>(number));
    }
    return found;
  }

  void* allocate(size_t bytes) override {
    if (ID3D12Resource* buffer = pool_.take(bytes)) return buffer;
    finish();
    pool_.trim(0);
    ID3D12Resource* buffer = pool_.take(bytes);
    if (buffer == nullptr) device_.check(E_OUTOFMEMORY, text("allocating {} bytes", bytes));
    return buffer;
  }

  void free(void* handle) noexcept override {
    pool_.give_back(static_cast<ID3D12Resource*>(handle));
    if (is_idle_) pool_.trim(kMostIdleBytes);
  }

  std::shared_ptr<Compiled> compile(const OperatorDesc& description, std::span<const Binding> owned,
                                    bool uses_metacommands) override {
    constexpr std::string_view kWhat = "compiling an operator";
    const auto op = std::make_shared<Operator>();
    const auto source =
        device_.make<IDMLOperator>(kWhat, &IDMLDevice::CreateOperator, &description);
    op->compiled = device_.make<IDMLCompiledOperator>(
        kWhat, &IDMLDevice::CompileOperator, source.Get(),
        uses_metacommands ? ExecutionFlags::kNone : ExecutionFlags::kDisableMetacommands);
    op->persistent_bytes = properties_of(*op->compiled.Get()).PersistentResourceSize;
    if (op->persistent_bytes > 0) op->persistent = device_.buffer(op->persistent_bytes);
    initialize(op, owned);
    return op;
  }

  void dispatch(const std::shared_ptr<Compiled>& compiled, std::span<const Binding> inputs,
                std::span<const Binding> outputs) override {
    const auto& op = static_cast<const Operator&>(*compiled);
    begin(*op.compiled.Get());
    operators_in_use_.push_back(compiled);
    const Bound read(inputs, queue_);
    const Bound written(outputs, queue_);
    table_->BindInputs(read.size(), read.list());
    table_->BindOutputs(written.size(), written.list());
    if (op.persistent)
      table_->BindPersistentResource(Bound(op.persistent_binding(), queue_).list());
    record(*op.compiled.Get());
  }

  void write(Address target, const void* source, size_t bytes) override {
    for (size_t done = 0; done < bytes;) {
      const auto [offset, count] = reserve(upload_, bytes - done);
      std::memcpy(upload_.memory + offset, static_cast<const std::byte*>(source) + done, count);
      copy(target + done, {upload_.buffer.Get(), offset}, count);
      done += count;
    }
  }

  void read(void* target, Address source, size_t bytes) override {
    for (size_t done = 0; done < bytes;) {
      const auto [offset, count] = reserve(readback_, bytes - done);
      copy({readback_.buffer.Get(), offset}, source + done, count);
      downloads_.push_back({static_cast<std::byte*>(target) + done, offset, count});
      done += count;
    }
  }

  // A buffer leaves the target's state at once, which orders this copy before the next.
  void copy(Address target, Address source, size_t bytes) override {
    is_idle_ = false;
    const bool is_inward = buffer_at(target) != readback_.buffer.Get();
    if (buffer_at(source) != upload_.buffer.Get())
      queue_.transition(buffer_at(source), D3D12_RESOURCE_STATE_COPY_SOURCE);
    if (is_inward) queue_.transition(buffer_at(target), D3D12_RESOURCE_STATE_COPY_DEST);
    queue_.list().CopyBufferRegion(buffer_at(target), target.offset, buffer_at(source),
                                   source.offset, bytes);
    if (is_inward) queue_.transition(buffer_at(target), D3D12_RESOURCE_STATE_UNORDERED_ACCESS);
  }

  void finish() override {
    const std::vector<Download> downloads = std::exchange(downloads_, {});
    queue_.finish();
    if (!downloads.empty()) finish_downloads(downloads);
    upload_.used = readback_.used = 0;
    used_descriptors_ = 0;
    dispatches_ = 0;
    operators_in_use_.clear();
    objects_in_use_.clear();
    is_idle_ = true;
    pool_.trim(kMostIdleBytes);
  }

 private:
  struct Staging {
    D3D12_HEAP_TYPE heap;
    ComPtr<ID3D12Resource> buffer = {};
    /// This is the memory of the buffer for uploads, which stays mapped.
    std::byte* memory = nullptr;
    size_t used = 0;
  };

  struct Download {
    std::byte* target;
    size_t offset;
    size_t bytes;
  };

  /// Returns an offset, and how many of the bytes fit there.
  std::pair<size_t, size_t> reserve(Staging& staging, size_t bytes) {
    if (!staging.buffer) {
      const ComPtr<ID3D12Resource> buffer = device_.buffer(kStagingBytes, staging.heap);
      if (staging.heap == D3D12_HEAP_TYPE_UPLOAD) staging.memory = map(*buffer.Get(), 0);
      staging.buffer = buffer;
    }
    if (staging.used == kStagingBytes) finish();
    const size_t count = std::min(bytes, kStagingBytes - staging.used);
    const size_t offset = staging.used;
    staging.used += round_up(static_cast<int64_t>(count), Device::kAlignment);
    return {offset, count};
  }

  std::byte* map(ID3D12Resource& buffer, size_t bytes_to_read) const {
    const D3D12_RANGE range = {0, bytes_to_read};
    void* memory = nullptr;
    device_.check(buffer.Map(0, &range, &memory), "mapping a buffer");
    return static_cast<std::byte*>(memory);
  }

  // Mapping is what makes the GPU's writes visible, on machines whose caches do not see to that.
  void finish_downloads(const std::vector<Download>& downloads) const {
    const std::byte* memory = map(*readback_.buffer.Get(), readback_.used);
    for (const auto& [target, offset, bytes] : downloads)
      std::memcpy(target, memory + offset, bytes);
    const D3D12_RANGE nothing = {};
    readback_.buffer->Unmap(0, &nothing);
  }

  void initialize(const std::shared_ptr<Operator>& op, std::span<const Binding> owned) {
    const auto initializer = device_.make<IDMLOperatorInitializer>(
        "initializing an operator", &IDMLDevice::CreateOperatorInitializer, 1U,
        op->compiled.GetAddressOf());
    begin(*initializer.Get());
    operators_in_use_.push_back(op);
    objects_in_use_.emplace_back(initializer.Get());
    if (std::ranges::any_of(owned,
                            [](const Binding& each) { return each.address.handle != nullptr; })) {
      const Bound weights(owned, queue_);
      const BufferArrayBinding array = weights.array();
      const BindingDesc all = {BindingType::kBufferArray, &array};
      table_->BindInputs(1, &all);
    }
    if (op->persistent) table_->BindOutputs(1, Bound(op->persistent_binding(), queue_).list());
    record(*initializer.Get());
  }

  /// Points the table at descriptors that nothing queued uses, and binds the temporary buffer.
  void begin(IDMLDispatchable& dispatchable) {
    const BindingProperties needs = properties_of(dispatchable);
    const uint32_t count = std::max(needs.RequiredDescriptorCount, 1U);
    if (used_descriptors_ + count > descriptor_count_) {
      finish();
      if (count > descriptor_count_) make_heap(std::max(count, kDescriptors));
    }
    is_idle_ = false;
    const uint64_t offset =
        uint64_t{used_descriptors_} *
        device_->GetDescriptorHandleIncrementSize(D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV);
    const BindingTableDesc description = {
        &dispatchable,
        {heap_->GetCPUDescriptorHandleForHeapStart().ptr + offset},
        {heap_->GetGPUDescriptorHandleForHeapStart().ptr + offset},
        count};
    device_.check(table_->Reset(&description), "binding an operator");
    used_descriptors_ += count;
    if (needs.TemporaryResourceSize == 0) return;
    if (needs.TemporaryResourceSize > temporary_bytes_) {
      objects_in_use_.emplace_back(temporary_.Get());
      temporary_ = device_.buffer(needs.TemporaryResourceSize);
      temporary_bytes_ = needs.TemporaryResourceSize;
    }
    table_->BindTemporaryResource(
        Bound(Binding{{temporary_.Get()}, needs.TemporaryResourceSize}, queue_).list());
  }

  void make_heap(uint32_t count) {
    const D3D12_DESCRIPTOR_HEAP_DESC description = {D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV, count,
                                                    D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE};
    descriptor_count_ = 0;
    device_.check(
        device_->CreateDescriptorHeap(&description, IID_PPV_ARGS(heap_.ReleaseAndGetAddressOf())),
        "making descriptors");
    descriptor_count_ = count;
  }

  void record(IDMLDispatchable& dispatchable) {
    queue_.list().SetDescriptorHeaps(1, heap_.GetAddressOf());
    recorder_->RecordDispatch(&queue_.list(), &dispatchable, table_.Get());
    queue_.order_operators();
    if (++dispatches_ % kDispatchesPerList == 0) queue_.submit();
  }

  Direct3d device_;
  CommandQueue queue_;
  BufferPool pool_;
  ComPtr<IDMLCommandRecorder> recorder_;
  ComPtr<IDMLBindingTable> table_;
  ComPtr<ID3D12DescriptorHeap> heap_;
  uint32_t descriptor_count_ = 0;
  ComPtr<ID3D12Resource> temporary_;
  uint64_t temporary_bytes_ = 0;
  Staging upload_ = {D3D12_HEAP_TYPE_UPLOAD};
  Staging readback_ = {D3D12_HEAP_TYPE_READBACK};

  // Says that nothing has been queued since the queue was last waited for.
  bool is_idle_ = true;
  uint32_t used_descriptors_ = 0;
  int dispatches_ = 0;
  std::vector<Download> downloads_;
  std::vector<std::shared_ptr<Compiled>> operators_in_use_;
  std::vector<ComPtr<IUnknown>> objects_in_use_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(Direct3d device) {
  return std::make_unique<Direct3dEngine>(std::move(device));
}

}  // namespace onward::dml
