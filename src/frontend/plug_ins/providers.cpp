#include "frontend/plug_ins/providers.h"

#include <onward/provider.h>

#include <algorithm>
#include <set>

#include "base/system/path.h"
#include "base/system/shared_library.h"
#include "frontend/plug_ins/calls.h"
#include "providers/builtin.h"
#include "runtime/run.h"

namespace onward::frontend {
namespace {

/// This limit stops a provider whose list has no end.
constexpr size_t kMaxDevices = 1024;

class Host : public OnwardHost {
 public:
  /// Calls `work` with a host, and throws any failure that was reported to it.
  static void call(const OnwardProvider& table, Run* run, FunctionRef<void(Host&)> work) {
    Host host(table, run);
    work(host);
    with_context([&] { host.state.finish(); }, [&] { return std::string(table.name); });
  }

  CCall state;

 private:
  Host(const OnwardProvider& table, Run* run)
      : OnwardHost{sizeof(OnwardHost), report, write_log, lend_memory, share},
        table_(table),
        run_(run) {}

  static Host& of(OnwardHost* table) { return *static_cast<Host*>(table); }

  static void report(OnwardHost* table, const char* message) { of(table).state.report(message); }

  static void write_log(OnwardHost* table, OnwardSeverity severity, const char* message) {
    Host& self = of(table);
    self.state.guarded([&] {
      (self.run_ != nullptr ? self.run_->logger() : Logger())
          .write(severity_numbered(severity), "{}: {}", self.table_.name,
                 message != nullptr ? message : "");
    });
  }

  static void* lend_memory(OnwardHost* table, size_t bytes) {
    Host& self = of(table);
    return self.state.guarded([&] {
      const Shape shape = {static_cast<int64_t>(bytes)};
      return self.state
          .lend(
              self.run_ != nullptr
                  ? self.run_->environment().arena(Environment::kHost).tensor(DType::kUInt8, shape)
                  : Tensor(DType::kUInt8, shape))
          ->data;
    });
  }

  static int share(OnwardHost* table, size_t count, double cycles, CCall::Body body, void* data) {
    Host& self = of(table);
    Team alone(1);
    return self.state.share(self.run_ != nullptr ? self.run_->team() : alone, count, cycles, body,
                            data);
  }

  const OnwardProvider& table_;
  Run* run_;
};

class NodeView : public OnwardNode {
 public:
  /// Without a setup, it has what is known of the node when the model loads.
  NodeView(const Node& node, const Setup* setup, CCall& state)
      : OnwardNode{},
        node_(node),
        state_(state),
        domain_(node.op().domain()),
        op_(node.op().short_name()) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value* x = node.input(i);
      const Tensor* contents = x == nullptr                           ? nullptr
                               : setup == nullptr                     ? x->constant()
                               : node.op().signature.decides_shape(i) ? &setup->contents(i)
                                                                      : nullptr;
      add(x, x != nullptr && setup != nullptr ? std::optional(setup->shape(i)) : std::nullopt,
          contents);
    }
    for (size_t i = 0; i < node.outputs().size(); ++i)
      add(node.output(i), setup != nullptr ? std::optional(setup->out_shape(i)) : std::nullopt,
          nullptr);
    static_cast<OnwardNode&>(*this) = {
        sizeof(OnwardNode),    domain_.c_str(),
        op_.c_str(),           node.op().since,
        node.inputs().size(),  operands_.data(),
        node.outputs().size(), operands_.data() + node.inputs().size(),
        get_attribute};
  }
  NodeView(const NodeView&) = delete;
  NodeView& operator=(const NodeView&) = delete;

 private:
  void add(const Value* value, std::optional<Shape> shape, const Tensor* contents) {
    if (!shape && value != nullptr && value->rank() >= 0) {
      shape.emplace();
      for (const Dim& dim : value->shape()) shape->push_back(dim.is_constant() ? dim.value() : -1);
    }
    operands_.push_back(
        {value != nullptr ? static_cast<OnwardType>(value->dtype()) : ONWARD_UNDEFINED,
         shape ? std::ssize(*shape) : -1, shapes_.emplace_back(shape.value_or(Shape())).data(),
         contents != nullptr ? contents->bytes() : nullptr});
  }

  static const OnwardArray* get_attribute(const OnwardNode* table, const char* name) {
    const auto& self = *static_cast<const NodeView*>(table);
    if (name == nullptr) return nullptr;
    const Attribute* given = find_attribute(self.node_.attributes(), name);
    return self.state_.guarded([&] {
      return self.state_.lend(given != nullptr ? given
                                               : find_attribute(self.node_.op().attributes, name));
    });
  }

  const Node& node_;
  CCall& state_;
  std::string domain_;
  std::string op_;
  std::deque<Shape> shapes_;
  std::vector<OnwardOperand> operands_;
};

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
