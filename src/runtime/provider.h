// A provider runs nodes on one device. The CPU is a provider like any other.
#pragma once

#include <memory>
#include <mutex>

#include "base/memory/arena.h"
#include "ops/linear/stored_matrix.h"
#include "passes/rewrite.h"
#include "runtime/kernel.h"

namespace onward {

struct Metadata;

/// Each level includes those before it.
enum class OptimizationLevel : uint8_t {
  kNone,
  kBasic,     ///< This level folds constants and simplifies.
  kExtended,  ///< This level also fuses nodes.
  kAll,       ///< Providers keep tensors in their own layouts from node to node.
};

/// This is the precision of the operands of matrix products and convolutions in a float32 model.
/// Sums stay float32.
enum class Precision : uint8_t { kFloat32, kBFloat16 };

/// ProviderFeatures says what a provider can cope with. The runtime adapts to it, so users need
/// not.
struct ProviderFeatures {
  /// Tensors may lie at offsets within one shared buffer.
  bool memory_pattern = true;
  bool concurrent_runs = true;
  /// Without this, it keeps to float32 whatever the session's Precision.
  bool bf16_products = false;
  /// Its nodes may run beside others of the same run.
  bool parallel_execution = true;
  /// A composite that it does not claim is taken apart for it, if it claims all the parts.
  bool takes_parts = true;
  /// Its device does all runs' work in the order in which it is queued, so a buffer may be reused
  /// as soon as its last reader is queued.
  bool has_one_queue = false;
  /// It makes Replayers, so a plan that runs again is much cheaper than a new one.
  bool replays = false;
  /// Its products of these types run on tensor cores, so it gains from keeping activations in them.
  bool prefers_float16 = false;
  bool prefers_bfloat16 = false;
  /// It has ops::kWriteRows, and no kernel for attention over a paged cache.
  bool gathers_paged_cache = false;
  /// It chooses its work from a whole graph, in `take_regions`.
  bool compiles_regions = false;
  /// It runs operators of its own alone, and users never name it.
  bool is_internal = false;
  /// This limits each session's memory on the provider's device.
  Arena::Limit memory_limit = {};

  bool prefers(DType dtype) const {
    return dtype == DType::kFloat16 ? prefers_float16
                                    : dtype == DType::kBFloat16 && prefers_bfloat16;
  }
};

/// A Replayer queues the same launches for run after run, and may record them in order to queue
/// them at once. It is thread-safe.
class Replayer {
 public:
  virtual ~Replayer() = default;

  /// Calls `launch`, or queues what that did before. Its work depends only on the addresses.
  virtual void queue(Run& run, std::span<const Address> addresses, FunctionRef<void()> launch) = 0;
};

/// A MatrixPacker packs weights once, for the kProject nodes of any number of sessions.
class MatrixPacker {
 public:
  virtual ~MatrixPacker() = default;

  /// Returns a matrix whose coding is kPacked. Nothing is rounded.
  virtual ops::StoredMatrix pack(const ops::StoredMatrix& stored, Team& team) = 0;
  /// Returns the rows that were packed: in float32, or else the bytes of their codes.
  virtual Tensor unpack(const ops::StoredMatrix& packed, Team& team) const = 0;
};

struct Lowering {
  /// This is the value of `Node::provider` on the nodes that are this provider's.
  int provider;
  OptimizationLevel level;
  const RewriteOptions& options;
  /// The provider may use this many threads for packing weights.
  int threads;
  Precision precision;

  /// Returns the same rules, kept from other providers' nodes.
  Rules own(std::initializer_list<Rules> lists) const;
};

class Provider {
 public:
  virtual ~Provider() = default;

  /// Returns the name as users write it, such as "CPUExecutionProvider".
  virtual std::string_view name() const = 0;
  virtual std::shared_ptr<Device> device() const = 0;
  virtual ProviderFeatures features() const { return {}; }

  /// Returns whether it can run this node, perhaps after `lower`. Views, shape queries and control
  /// flow are the runtime's, and never offered.
  virtual bool claims(const Node& node) const = 0;
  /// Says, for people, why it does not claim the node.
  virtual std::string refusal(const Node& node) const;

  /// Adds the private operators that `lower` uses. Their names start with "onward.".
  virtual void define_ops(OpRegistry&) const {}
  /// Replaces the regions that it will compile with private nodes, which it then claims. The graph
  /// is simplified, but nothing in it is fused yet. It must leave alone the nodes that are not
  /// free.
  virtual void take_regions(Graph&, const Metadata&, FunctionRef<bool(const Node&)>) const {}
  /// Rewrites its own nodes as it likes: fusing them, changing layouts, packing weights, or turning
  /// a whole region into one node. Subgraphs get a call of their own.
  virtual void lower(Graph&, const Lowering&) const {}

  /// Returns null unless it claims products with packed matrices.
  virtual std::unique_ptr<MatrixPacker> create_packer() const { return nullptr; }

  /// Makes the kernel for a node that it claimed or made. The node outlives the kernel.
  virtual Kernel kernel(const Node& node) const = 0;

  /// This is called for each stretch of its launches in a plan, if it has the feature `replays`.
  virtual std::unique_ptr<Replayer> create_replayer() const { return nullptr; }

  /// Called before a run reads its inputs.
  virtual void begin_run() const {}
  /// Called after each run that began, even if it failed.
  virtual void end_run() const {}
  /// Each run holds this mutex if the provider lacks `concurrent_runs`. Several sessions may share
  /// a provider.
  std::mutex& turn() const { return turn_; }

 private:
  mutable std::mutex turn_;
};

/// Returns text such as "(tensor(float), tensor(int64))".
std::string input_types(const Node& node);

/// Providers are listed in order of preference. The last is the CPU's, which also folds constants
/// and computes shapes.
using Providers = std::vector<std::shared_ptr<const Provider>>;

/// Returns the first provider that the user chose.
const Provider& preferred_provider(const Providers& providers);

}  // namespace onward
