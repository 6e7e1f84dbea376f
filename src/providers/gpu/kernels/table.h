// The kernels for CUDA and OpenCL, by operator. Each family has a folder here, and each file in it
// adds some.
#pragma once

#include <map>
#include <set>

#include "providers/gpu/device/dialect.h"
#include "providers/gpu/device/task.h"

namespace onward::gpu {

/// Warnings remembers those that a provider has given. It is thread-safe.
class Warnings {
 public:
  bool is_new(const std::string& warning) {
    const std::lock_guard lock(mutex_);
    return given_.insert(warning).second;
  }

 private:
  std::mutex mutex_;
  std::set<std::string> given_;
};

/// A Gpu is the device that a kernel is prepared for, with the provider's settings.
struct Gpu {
  GpuDevice& device;
  Rounding rounding;
  Abilities abilities = device.driver().abilities();
  std::shared_ptr<Warnings> warnings = std::make_shared<Warnings>();

  Task task(std::string name) const { return {device, std::move(name)}; }
};

class KernelTable {
 public:
  using Accepts = std::function<bool(const Node&)>;
  using Factory = std::function<Kernel(const Node&)>;

  /// Says what a kernel does with its operands, which decides the types that it takes.
  enum class Work : uint8_t {
    kMoves,
    kComputes,
    /// It computes, and also takes integers narrower than a byte.
    kConverts,
  };

  explicit KernelTable(const Gpu& gpu);

  const Gpu& gpu() const { return gpu_; }

  /// `accepts` may narrow it further.
  void add(std::string_view op, Work work, Launch (*prepare)(Setup&, const Gpu&),
           Accepts accepts = {});
  /// Adds a kernel that builds something once for each node. An empty `op` stands for all others.
  void add_factory(std::string_view op, Work work, Factory factory, Accepts accepts = {});
  /// Claims the nodes of an operator that lowering replaces.
  void add_lowered(std::string_view op, Work work, Accepts accepts);

  /// Returns null if no kernel accepts the node.
  const Factory* find(const Node& node) const;
  /// Returns whether there is a kernel for some nodes of its operator.
  bool knows(const Node& node) const;

 private:
  struct Entry {
    Work work;
    Factory factory;
    Accepts accepts;
  };

  const Entry& entry_for(const Node& node) const;

  Gpu gpu_;
  std::map<std::string_view, Entry> entries_;
};

/// Returns whether the first input is a float that computes as float32.
inline bool up_to_float32(const Node& node) {
  return widened(node.input(0)->dtype()) == DType::kFloat32;
}

/// Returns whether the node's operator, or the standard one that it stands for, has this short
/// name.
inline bool is_kind(const Node& node, std::string_view name) {
  return node.op().short_name() == name;
}

// attention/
void add_attention(KernelTable& table);
void add_attention_gradient(KernelTable& table);
void add_paged_attention(KernelTable& table);

// convolution/
void add_conv_transpose(KernelTable& table);
void add_convolution(KernelTable& table);

// elementwise/
void add_elementwise(KernelTable& table);

// image/
void add_grid_sample(KernelTable& table);
void add_resize(KernelTable& table);
void add_suppression(KernelTable& table);

// indexing/
void add_indexing(KernelTable& table);
void add_top_k(KernelTable& table);

// linear/
void add_experts(KernelTable& table);
void add_matmul(KernelTable& table);

// normalization/
void add_normalization(KernelTable& table);
void add_softmax(KernelTable& table);

// pooling/
void add_pooling(KernelTable& table);

// quantized/
void add_block_quantization(KernelTable& table);
void add_quantization(KernelTable& table);

// random/
void add_dropout(KernelTable& table);
void add_token_choice(KernelTable& table);

// reduction/
void add_channel_sums(KernelTable& table);
void add_reductions(KernelTable& table);

// shape/
void add_movement(KernelTable& table);

// training/
void add_training(KernelTable& table);

}  // namespace onward::gpu
