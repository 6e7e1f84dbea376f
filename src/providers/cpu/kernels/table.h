// The CPU's kernels, by operator. Each family has a folder here, and each file in it adds some.
#pragma once

#include <map>

#include "base/numbers/visit.h"
#include "providers/cpu/simd/kernels.h"
#include "runtime/kernel.h"

namespace onward::cpu {

using Simd = simd::Kernels;

class KernelTable {
 public:
  using Accepts = std::function<bool(const Node&)>;
  using Factory = std::function<Kernel(const Node&)>;

  explicit KernelTable(const Simd& simd);

  const Simd& simd() const { return *simd_; }

  // An operator may have several kernels. The first that accepts a node gets it.

  void add(std::string_view op, Accepts accepts, std::function<Launch(Setup&)> prepare);
  void add(std::string_view op, Accepts accepts,
           std::function<Launch(Setup&, const Simd&)> prepare);
  void add(std::string_view op, Accepts accepts,
           std::function<std::vector<Datum>(const DynamicCall&)> run_dynamic);
  /// Adds a kernel that builds something once for each node.
  void add_factory(std::string_view op, Accepts accepts, Factory factory);

  /// Returns null if no kernel accepts the node.
  const Factory* find(const Node& node) const;

 private:
  struct Entry {
    Accepts accepts;
    Factory factory;
  };

  const Simd* simd_;
  std::multimap<std::string_view, Entry> entries_;
};

// These say which nodes a kernel accepts, judging by the first input.

inline bool any_type(const Node&) { return true; }
inline bool float32_only(const Node& node) { return node.input(0)->dtype() == DType::kFloat32; }
inline bool native_numbers(const Node& node) { return is_native_number(node.input(0)->dtype()); }
inline bool native_floats(const Node& node) {
  return native_numbers(node) && is_float(node.input(0)->dtype());
}
inline bool native_numbers_or_bool(const Node& node) {
  return native_numbers(node) || node.input(0)->dtype() == DType::kBool;
}

// attention/
void add_attention(KernelTable& table);
void add_causal_attention(KernelTable& table);
void add_paged_attention(KernelTable& table);
void add_recurrent_state(KernelTable& table);

// control/
void add_sequences(KernelTable& table);

// convolution/
void add_conv_transpose(KernelTable& table);
void add_convolution(KernelTable& table);
void add_convolution_backward(KernelTable& table);
void add_deform_conv(KernelTable& table);
void add_planar_conv(KernelTable& table);
void add_separable(KernelTable& table);

// elementwise/
void add_binary(KernelTable& table);
void add_fused_chain(KernelTable& table);
void add_unary(KernelTable& table);

// image/
void add_image_decoder(KernelTable& table);
void add_images(KernelTable& table);
void add_resize(KernelTable& table);
void add_sampling(KernelTable& table);

// indexing/
void add_indexing(KernelTable& table);
void add_searching(KernelTable& table);
void add_top_k(KernelTable& table);

// linear/
void add_matmul(KernelTable& table);
void add_stored_weights(KernelTable& table);
void add_determinant(KernelTable& table);

// ml/
void add_distances(KernelTable& table);
void add_ml(KernelTable& table);
void add_svm(KernelTable& table);
void add_trees(KernelTable& table);

// normalization/
void add_normalization(KernelTable& table);
void add_normalization_backward(KernelTable& table);
void add_group_norm(KernelTable& table);

// pooling/
void add_pooling(KernelTable& table);

// quantized/
void add_bit_packing(KernelTable& table);
void add_block_formats(KernelTable& table);
void add_block_quantization(KernelTable& table);
void add_integer_convolution(KernelTable& table);
void add_integer_matmul(KernelTable& table);
void add_quantization(KernelTable& table);

// random/
void add_random(KernelTable& table);

// recurrent/
void add_recurrent(KernelTable& table);

// reduction/
void add_arg_extremes(KernelTable& table);
void add_cumulative(KernelTable& table);
void add_reductions(KernelTable& table);

// shape/
void add_movement(KernelTable& table);
void add_padding(KernelTable& table);

// signal/
void add_signal(KernelTable& table);

// text/
void add_murmur_hash(KernelTable& table);
void add_ngrams(KernelTable& table);
void add_strings(KernelTable& table);

// training/
void add_training(KernelTable& table);

}  // namespace onward::cpu
