#include "support/opaque_provider.h"

#include <cmath>
#include <cstring>
#include <thread>

#include "graph/pattern.h"
#include "runtime/run.h"

namespace onward::testing {
namespace {

constexpr const char* kMulAdd = "onward.opaque.MulAdd";

class OpaqueDevice final : public Device {
 public:
  OpaqueDevice(OpaqueCounts& counts, bool allows_offsets)
      : counts(counts), allows_offsets_(allows_offsets) {}

  std::string_view name() const override { return "opaque"; }

  /// A handle is a small number, so following it as a pointer crashes. Fresh memory holds NaN.
  void* allocate(size_t bytes) override {
    const std::lock_guard lock(mutex_);
    ++counts.live_buffers;
    memory_[++last_handle_].assign(bytes / sizeof(float) + 1, NAN);
    return reinterpret_cast<void*>(last_handle_);
  }

  void free(void* handle, size_t) noexcept override {
    const std::lock_guard lock(mutex_);
    --counts.live_buffers;
    memory_.erase(reinterpret_cast<uintptr_t>(handle));
  }

  std::unique_ptr<Stream> create_stream() override;

  float* resolve(Address address) {
    const std::lock_guard lock(mutex_);
    if (!allows_offsets_ && address.offset != 0) throw std::logic_error("an offset was used");
    return &memory_.at(reinterpret_cast<uintptr_t>(address.handle))
                .at(address.offset / sizeof(float));
  }

  OpaqueCounts& counts;

 private:
  bool allows_offsets_;
  std::mutex mutex_;
  std::map<uintptr_t, std::vector<float>> memory_;
  uintptr_t last_handle_ = 0;
};

/// Nothing starts until someone waits, which is the latest that a real queue could be.
class LazyStream final : public Stream {
 public:
  explicit LazyStream(OpaqueDevice& device) : device_(device) {}

  void enqueue(std::function<void()> work) { queue_.push_back(std::move(work)); }

  void upload(Address target, const void* source, size_t bytes) override {
    ++device_.counts.uploads;
    enqueue([this, target, staged = std::string(static_cast<const char*>(source), bytes)] {
      std::memcpy(device_.resolve(target), staged.data(), staged.size());
    });
  }

  void download(void* target, Address source, size_t bytes) override {
    ++device_.counts.downloads;
    enqueue([=, this] { std::memcpy(target, device_.resolve(source), bytes); });
    synchronize();
  }

  void synchronize() override {
    const std::jthread worker([queue = std::exchange(queue_, {})] {
      for (const auto& work : queue) work();
    });
  }

 private:
  OpaqueDevice& device_;
  std::vector<std::function<void()>> queue_;
};

std::unique_ptr<Stream> OpaqueDevice::create_stream() {
  return std::make_unique<LazyStream>(*this);
}

class OpaqueProvider final : public Provider {
 public:
  OpaqueProvider(OpaqueCounts& counts, ProviderFeatures features)
      : device_(std::make_shared<OpaqueDevice>(counts, features.memory_pattern)),
        features_(features) {}

  std::string_view name() const override { return "OpaqueExecutionProvider"; }
  std::shared_ptr<Device> device() const override { return device_; }
  ProviderFeatures features() const override { return features_; }

  bool claims(const Node& node) const override {
    return (node.is("Add") || node.is("Mul")) && node.output()->dtype() == DType::kFloat32;
  }

  void define_ops(OpRegistry& ops) const override {
    ops.add({.name = kMulAdd, .signature = "T, T, T -> T", .shapes = [](Inference& c) {
               c.set_shape(broadcast(broadcast(c.shape(0), c.shape(1)), c.shape(2)));
             }});
  }

  void lower(Graph& graph, const Lowering& lowering) const override {
    const auto fuse = [&](Builder& b, const Node& node) -> Replacement {
      const std::array parts = {Pattern::any(), Pattern::any(), Pattern::any()};
      const Match found = match(parts[0] * parts[1] + parts[2], node.output());
      if (!found || node.provider != lowering.provider) return {};
      return b.op(kMulAdd, {found[parts[0]], found[parts[1]], found[parts[2]]});
    };
    rewrite(graph, {{"opaque_mul_add", {"Add"}, fuse}}, lowering.options);
  }

  Kernel kernel(const Node&) const override {
    return {[device = device_](Setup& s) -> Launch {
      Ints sizes;
      for (size_t i = 0; i < s.input_count(); ++i) {
        sizes.push_back(s.size(i));
        s.allow_in_place(i);
      }
      return [=, count = s.out_size(), adds = s.node.is("Add")](const Call& call) {
        ++device->counts.launches;
        const std::array inputs = {call.input(0), call.input(1), call.input(2)};
        static_cast<LazyStream&>(call.run().stream(*device)).enqueue([=, output = call.output()] {
          for (int64_t i = 0; i < count; ++i) {
            const auto x = [&](size_t k) { return device->resolve(inputs[k])[i % sizes[k]]; };
            const float first = adds ? x(0) + x(1) : x(0) * x(1);
            device->resolve(output)[i] = sizes.size() == 3 ? first + x(2) : first;
          }
        });
      };
    }};
  }

 private:
  std::shared_ptr<OpaqueDevice> device_;
  ProviderFeatures features_;
};

}  // namespace

std::shared_ptr<const Provider> make_opaque_provider(OpaqueCounts& counts,
                                                     ProviderFeatures features) {
  return std::make_shared<OpaqueProvider>(counts, features);
}

}  // namespace onward::testing
