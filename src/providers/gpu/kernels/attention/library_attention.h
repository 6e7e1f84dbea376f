// Having a vendor's library compute attention, or its gradient.
//
// A library compiles a kernel for each shape, which takes about a second. So sizes that vary from
// run to run are padded to a few *buckets*. The library then works on dense copies, and a bias
// hides the padding. Such copies also serve for any cache, and for any mask.
#pragma once

#include "providers/gpu/kernels/attention/attention_passes.h"

namespace onward::gpu {

/// A LibraryAttention describes a node's work.
struct LibraryAttention {
  /// This has the true sizes. Its bias has each axis along which the bias or the mask varies.
  Attention problem;
  /// These are in the order of Attention::Operand, and may lack the statistics and the mask. Unless
  /// the work is done in place, only those of a gradient are needed.
  std::vector<Array> operands = std::vector<Array>(Attention::kDv + 1);
  /// Says whether the library may work on the operands where they lie.
  bool is_in_place = false;
  /// Says whether a softmax may be NaN, as when all its keys are masked, and if it then gives
  /// zeros.
  bool may_mask_rows = false;
  bool zeroes_nan = false;
};

/// Returns whether a size is a bucket, for the batch or for a sequence.
bool is_batch_bucket(int64_t batch);
bool is_length_bucket(int64_t length);

/// `start` gives a task of that name with the macros that `attend` needs. It must have no sink, and
/// its SCORE must only scale and add. If it defines ENTRY(i), that is the i-th entry to work on.
/// For a gradient it is a ScaledAttention's, whose `y` holds the result's gradient.
std::variant<Launch, Refusal> attend_by_library(Setup& s, const Gpu& gpu,
                                                const LibraryAttention& work,
                                                FunctionRef<Task(const char* name)> start);

/// For fewer queries than this, copying a cache would cost more than a library saves.
constexpr int64_t kShortestLibraryPrompt = 16;

/// For a node with a 'softcap', whose sinks are this input.
std::optional<Refusal> refuse_sinks_or_cap(const Setup& s, size_t sinks);

/// Describes attention over a cache, whose queries each see their own keys.
LibraryAttention cached_attention(const Setup& s, const AttentionSizes& sizes, int64_t key_heads);

}  // namespace onward::gpu
