// An adapter as the runtime sees it.
#pragma once

#include <list>
#include <mutex>
#include <unordered_map>

#include "base/memory/tensor.h"
#include "providers/dml/device/description.h"
#include "providers/dml/device/engine.h"

namespace onward::dml {

/// There is one for each adapter in a process, which all sessions share.
class DmlDevice final : public Device {
 public:
  DmlDevice(int index, std::unique_ptr<Engine> engine)
      : index_(index), engine_(std::move(engine)), capabilities_(engine_->capabilities()) {}

  std::string_view name() const override { return "dml"; }
  int index() const override { return index_; }
  void* allocate(size_t bytes) override;
  void free(void* handle, size_t bytes) noexcept override;
  /// Returns a DmlStream.
  std::unique_ptr<Stream> create_stream() override;

  const Capabilities& capabilities() const { return capabilities_; }
  /// Compiles an operator. Those that own no weights are shared by all nodes of one description.
  std::shared_ptr<Compiled> compile(const Description& description, std::span<const Binding> owned,
                                    bool uses_metacommands);

 private:
  friend class DmlStream;
  using Recent = std::list<std::pair<std::string, std::shared_ptr<Compiled>>>;

  int index_;
  std::mutex mutex_;
  std::unique_ptr<Engine> engine_;
  Capabilities capabilities_;
  /// The latest comes first.
  Recent recent_;
  std::unordered_map<std::string_view, Recent::iterator> by_key_;
};

class DmlStream final : public Stream {
 public:
  explicit DmlStream(DmlDevice& device) : device_(device) {}
  DmlStream(const DmlStream&) = delete;
  DmlStream& operator=(const DmlStream&) = delete;
  ~DmlStream() override;

  void upload(Address target, const void* source, size_t bytes) override;
  void download(void* target, Address source, size_t bytes) override;
  void synchronize() override;
  void check() override;
  void copy(Lines target, Lines source, size_t bytes, size_t count) override;

  void dispatch(const std::shared_ptr<Compiled>& compiled, std::span<const Binding> inputs,
                std::span<const Binding> outputs);
  /// DirectML clamps an index that is out of range. So `inspect` gets a copy of what is at `source`
  /// now, before any result is used.
  void watch(Address source, Tensor copy, std::function<void(const Tensor&)> inspect);

 private:
  /// Holds the device's lock.
  template <class Work>
  void queue(const Work& work);
  void finish();

  DmlDevice& device_;
  bool is_busy_ = false;
  std::vector<std::pair<Tensor, std::function<void(const Tensor&)>>> watched_;
};

}  // namespace onward::dml
