#include "frontend/plug_ins/providers.h"

#include <onward/provider.h>

#include <algorithm>
#include <set>

#include "base/system/path.h"
#include "base/system/shared_library.h"
#include "frontend/plug_ins/provider_views.h"
#include "providers/builtin.h"
#include "runtime/run.h"

namespace onward::frontend {
namespace {

/// This limit stops a provider whose list has no end.
constexpr size_t kMaxDevices = 1024;

/// Owns what the table's `create` gave. Its kernels and buffers keep it alive.
struct Instance {
  const OnwardProvider& table;
  std::shared_ptr<void> self;

  /// Calls one of the table's functions that take `self` and a host, and give nothing.
  template <class Function, class... Args>
  void call(Function function, Run* run, Args... arguments) const {
    Host::call(table, run, [&](Host& host) { function(self.get(), &host, arguments...); });
  }
};

OnwardPlace place_of(Address address) { return {address.handle, address.offset}; }

class PluginStream final : public Stream {
 public:
  explicit PluginStream(const Instance& instance) : instance_(instance) {}
  PluginStream(const PluginStream&) = delete;
  PluginStream& operator=(const PluginStream&) = delete;
  ~PluginStream() override {
    CCall().guarded([&] { synchronize(); });
  }

  void upload(Address target, const void* source, size_t bytes) override {
    instance_.call(instance_.table.upload, nullptr, place_of(target), source, bytes);
  }
  void download(void* target, Address source, size_t bytes) override {
    instance_.call(instance_.table.download, nullptr, target, place_of(source), bytes);
  }
  void synchronize() override { instance_.call(instance_.table.synchronize, nullptr); }

 private:
  const Instance& instance_;
};

class PluginDevice final : public Device {
 public:
  explicit PluginDevice(Instance instance) : instance_(std::move(instance)) {}

  std::string_view name() const override { return instance_.table.name; }

  void* allocate(size_t bytes) override {
    void* buffer = nullptr;
    Host::call(instance_.table, nullptr, [&](Host& host) {
      buffer = instance_.table.allocate(instance_.self.get(), &host, bytes);
    });
    if (buffer == nullptr)
      fail(ErrorCode::kFail, "out of memory: {} could not allocate {} bytes; use smaller inputs",
           name(), bytes);
    return buffer;
  }

  void free(void* handle, size_t) noexcept override {
    instance_.table.deallocate(instance_.self.get(), handle);
  }
  std::unique_ptr<Stream> create_stream() override {
    return std::make_unique<PluginStream>(instance_);
  }

 private:
  Instance instance_;
};

/// Onward's private operators may change in any release.
bool is_offered(const Node& node) {
  const auto is_plain = [](const Value* x) {
    return x == nullptr || (x->facts.type.is_tensor() && x->dtype() != DType::kString);
  };
  return !node.op().is_private() && !node.op().is(kDynamic) &&
         std::ranges::all_of(node.inputs(), is_plain) &&
         std::ranges::all_of(node.outputs(), is_plain);
}

class PluginProvider final : public Provider {
 public:
  explicit PluginProvider(const Instance& instance)
      : instance_(instance),
        device_(instance.table.allocate != nullptr ? std::make_shared<PluginDevice>(instance)
                                                   : host_device()) {}

  std::string_view name() const override { return instance_.table.name; }
  std::shared_ptr<Device> device() const override { return device_; }

  ProviderFeatures features() const override {
    const uint32_t limits = instance_.table.limits;
    return {.memory_pattern = (limits & ONWARD_NO_MEMORY_PATTERN) == 0,
            .concurrent_runs = (limits & ONWARD_NO_CONCURRENT_RUNS) == 0,
            .parallel_execution = (limits & ONWARD_NO_PARALLEL_EXECUTION) == 0};
  }

  bool claims(const Node& node) const override {
    if (!is_offered(node)) return false;
    bool is_claimed = false;
    Host::call(instance_.table, nullptr, [&](Host& host) {
      const NodeView view(node, nullptr, host.state);
      is_claimed = instance_.table.claims(instance_.self.get(), &host, &view) != 0;
    });
    return is_claimed;
  }

  Kernel kernel(const Node&) const override {
    return {[this](Setup& s) { return prepare(s); }};
  }

 private:
  Launch prepare(const Setup& s) const {
    std::shared_ptr<void> kernel;
    Host::call(instance_.table, nullptr, [&](Host& host) {
      const NodeView view(s.node, &s, host.state);
      kernel.reset(instance_.table.prepare(instance_.self.get(), &host, &view),
                   [instance = instance_](void* own) {
                     if (own != nullptr) instance.table.release(instance.self.get(), own);
                   });
    });
    return [this, kernel, &node = s.node](const Call& call) {
      std::vector<OnwardPlace> places;
      for (size_t i = 0; i < node.inputs().size(); ++i)
        places.push_back(node.op().signature.decides_shape(i) ? OnwardPlace()
                                                              : place_of(call.input(i)));
      for (size_t i = 0; i < node.outputs().size(); ++i) places.push_back(place_of(call.output(i)));
      call.run().stream(*device_);  // The run waits only for devices that it has a stream on.
      instance_.call(instance_.table.launch, &call.run(), kernel.get(), places.data(),
                     places.data() + node.inputs().size());
    };
  }

  Instance instance_;
  std::shared_ptr<Device> device_;
};

ProviderStatus status_of(const OnwardProvider& table, const std::string& path) {
  ProviderStatus status = {.libraries = {path}};
  try {
    Host::call(table, nullptr, [&](Host& host) {
      while (const char* device = status.devices.size() < kMaxDevices
                                      ? table.device(&host, status.devices.size())
                                      : nullptr)
        status.devices.emplace_back(device);
    });
    if (!status.works()) status.reason = "it lists no device";
  } catch (const Error& error) {
    status.devices.clear();
    status.reason = error.what();
  }
  if (!status.works()) status.remedy = text("see the manual of the plug-in '{}'", path);
  return status;
}

std::shared_ptr<const Provider> create(const OnwardProvider& table,
                                       const ProviderOptions& options) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  Instance instance = {table, {}};
  Host::call(table, nullptr, [&](Host& host) {
    instance.self.reset(table.create(&host, keys.data(), values.data(), keys.size()),
                        [&table](void* own) {
                          if (own != nullptr) table.destroy(own);
                        });
  });
  return std::make_shared<PluginProvider>(instance);
}

const OnwardProvider& checked_table(const std::filesystem::path& library) {
  const std::string path = to_utf8(library);
  const SharedLibrary loaded(library);
  const auto entry = loaded.find<decltype(onward_provider)>("onward_provider");
  require(entry != nullptr,
          "'{}' does not define onward_provider, or onnxruntime's CreateEpFactories; see "
          "onward/provider.h",
          path);
  const OnwardProvider* table = entry();
  require(table != nullptr && table->name != nullptr && *table->name != 0,
          "expected onward_provider in '{}' to give a table with a name", path);
  require(table->version == ONWARD_PROVIDER_VERSION,
          "the provider '{}' in '{}' is for version {} of the interface, and this Onward has "
          "version {}; {}",
          table->name, path, table->version, ONWARD_PROVIDER_VERSION,
          table->version > ONWARD_PROVIDER_VERSION
              ? "upgrade Onward"
              : "build it again with this Onward's provider.h");
  const auto given = [](auto... functions) { return ((functions != nullptr ? 1 : 0) + ...); };
  require(table->struct_size >= sizeof(OnwardProvider) &&
              given(table->device, table->create, table->destroy, table->claims, table->prepare,
                    table->launch, table->release) == 7 &&
              given(table->allocate, table->deallocate, table->upload, table->download,
                    table->synchronize) %
                      5 ==
                  0,
          "expected the provider '{}' in '{}' to have its struct_size, its seven functions, and "
          "all or none of those for memory",
          table->name, path);
  return *table;
}

}  // namespace

void register_provider_library(const std::filesystem::path& library) {
  static std::mutex mutex;
  static std::set<const OnwardProvider*> known;
  const OnwardProvider& table = checked_table(library);
  const std::lock_guard lock(mutex);
  if (!known.contains(&table)) {
    provider_registry().add(
        {table.name, [&table, path = to_utf8(library)] { return status_of(table, path); },
         [&table](const ProviderOptions& options) { return create(table, options); }});
    known.insert(&table);
  }
}

}  // namespace onward::frontend
