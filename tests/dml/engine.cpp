// An engine that interprets, in the place of the product's engine_posix.cpp. As a GPU would, it
// does nothing until it is waited for.
//
// | Variable | |
// |---|---|
// | INTERPRETER_LEVEL | The feature level: 5 by default |
// | INTERPRETER_LACKS | The numbers of the data types that it lacks, such as "2 10 11" |
// | INTERPRETER_NO_GPU | If set, it has only software adapters |
// | INTERPRETER_LOG | A file that gets a line for each operator that is compiled |

#include "providers/dml/device/engine.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

#include "base/error.h"
#include "base/system/os.h"
#include "interpreter/operator.h"

namespace onward::dml {
namespace {

using interpreter::Range;
using Resource = std::vector<std::byte>;

[[noreturn]] void misuse(const char* rule) {
  std::fprintf(stderr, "DirectML would refuse this: %s\n", rule);
  std::abort();
}

struct Operator final : Compiled, interpreter::Operator {
  using interpreter::Operator::Operator;

  /// Copies of the inputs that it owns.
  std::map<size_t, Resource> owned;
};

class InterpretingEngine final : public Engine {
 public:
  Capabilities capabilities() const override {
    const std::string level = os::environment("INTERPRETER_LEVEL");
    Capabilities found = {static_cast<FeatureLevel>(std::stoi(level.empty() ? "5" : level) << 12)};
    for (int type = 1; type <= static_cast<int>(DataType::kInt64); ++type)
      found.types.insert(static_cast<DataType>(type));
    std::istringstream lacks(os::environment("INTERPRETER_LACKS"));
    for (int type = 0; lacks >> type;) found.types.erase(static_cast<DataType>(type));
    return found;
  }

  /// New memory is all NaN.
  void* allocate(size_t bytes) override {
    const auto resource = std::make_shared<Resource>(bytes, std::byte{0xFF});
    return (resources_[resource.get()] = resource).get();
  }

  void free(void* handle) noexcept override {
    if (resources_.erase(handle) == 0) misuse("a resource is freed twice");
  }

  std::shared_ptr<Compiled> compile(const OperatorDesc& description, std::span<const Binding> owned,
                                    bool) override try {
    const auto op = std::make_shared<Operator>(description, capabilities_.level);
    for (const auto* views : {&op->inputs(), &op->outputs()}) {
      for (const interpreter::View& view : *views)
        interpreter::expect(!view || capabilities_.types.contains(view.type),
                            "the device lacks this DataType");
    }
    op->check_initialization(ranges_of(owned));
    for (size_t i = 0; i < owned.size(); ++i) {
      if (owned[i].address.handle == nullptr) continue;
      queue_.emplace_back(
          [=, start = at(owned[i].address, owned[i].bytes), bytes = owned[i].bytes] {
            op->owned[i].assign(start.get(), start.get() + bytes);
          });
    }
    if (const std::string log = os::environment("INTERPRETER_LOG"); !log.empty()) {
      std::ofstream(log, std::ios::app)
          << static_cast<int>(description.Type) << ' '
          << std::ranges::count(op->inputs(), true, &interpreter::View::is_owned) << '\n';
    }
    return op;
  } catch (const interpreter::Refusal& refusal) {
    misuse(text("operator {}: {}", static_cast<int>(description.Type), refusal.what()).c_str());
  }

  void dispatch(const std::shared_ptr<Compiled>& compiled, std::span<const Binding> inputs,
                std::span<const Binding> outputs) override try {
    const auto op = std::static_pointer_cast<Operator>(compiled);
    op->check_execution(ranges_of(inputs), ranges_of(outputs));
    std::vector<std::shared_ptr<std::byte>> held;
    const auto starts = [&](std::span<const Binding> bindings) {
      std::vector<std::byte*> all;
      for (const auto& [address, bytes] : bindings)
        all.push_back(address.handle != nullptr ? held.emplace_back(at(address, bytes)).get()
                                                : nullptr);
      return all;
    };
    std::vector<std::byte*> read = starts(inputs);
    const std::vector<std::byte*> written = starts(outputs);
    queue_.emplace_back([op, read, written, held]() mutable {
      for (auto& [i, copy] : op->owned) read[i] = copy.data();
      op->run(read, written);
    });
  } catch (const interpreter::Refusal& refusal) {
    misuse(refusal.what());
  }

  void write(Address target, const void* source, size_t bytes) override {
    const auto* start = static_cast<const std::byte*>(source);
    queue_.emplace_back([to = at(target, bytes), copy = Resource(start, start + bytes)] {
      std::ranges::copy(copy, to.get());
    });
  }

  void read(void* target, Address source, size_t bytes) override {
    queue_.emplace_back([=, from = at(source, bytes)] { std::memcpy(target, from.get(), bytes); });
  }

  void copy(Address target, Address source, size_t bytes) override {
    if (target.handle == source.handle) misuse("a copy's source and target are one resource");
    queue_.emplace_back([=, to = at(target, bytes), from = at(source, bytes)] {
      std::memcpy(to.get(), from.get(), bytes);
    });
  }

  void finish() override {
    for (const auto& work : std::exchange(queue_, {})) work();
  }

 private:
  const std::shared_ptr<Resource>& resource(Address address) const {
    const auto it = resources_.find(address.handle);
    if (it == resources_.end()) misuse("a handle is no resource");
    return it->second;
  }

  /// It keeps the resource alive.
  std::shared_ptr<std::byte> at(Address address, size_t bytes) const {
    if (address.offset + bytes > resource(address)->size())
      misuse("bytes are past the end of their resource");
    return {resource(address), resource(address)->data() + address.offset};
  }

  std::vector<Range> ranges_of(std::span<const Binding> bindings) const {
    std::vector<Range> ranges;
    for (const auto& [address, bytes] : bindings)
      ranges.push_back({address.handle, address.handle != nullptr ? resource(address)->size() : 0,
                        address.offset, bytes});
    return ranges;
  }

  Capabilities capabilities_ = capabilities();
  std::map<void*, std::shared_ptr<Resource>> resources_;
  std::vector<std::function<void()>> queue_;
};

}  // namespace

std::vector<Adapter> find_adapters(std::vector<std::string>&) {
  const auto open = [] { return std::make_unique<InterpretingEngine>(); };
  // As on a machine with no display driver, the first software adapter lacks the flag.
  std::vector<Adapter> adapters = {{"Microsoft Basic Render Driver", 0x1414, 0x8c, false, 0, open},
                                   {"Microsoft Basic Render Driver", 0x1414, 0x8c, true, 0, open}};
  if (os::environment("INTERPRETER_NO_GPU").empty()) {
    adapters.push_back({"A small interpreter", 0x8086, 1, false, 1 << 27, open});
    adapters.push_back({"A large interpreter", 0x1002, 2, false, 1 << 30, open});
  }
  return adapters;
}

}  // namespace onward::dml
