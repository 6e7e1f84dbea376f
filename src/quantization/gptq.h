// Rounding weights to 4 bits so that the errors cancel on the examples: GPTQ (arXiv 2210.17323).
#pragma once

#include "base/system/thread_pool.h"
#include "ops/linear/stored_matrix.h"
#include "quantization/draft.h"

namespace onward::quantization {

/// A Multiplier computes transpose(a) @ b, for float32 matrices, with the engine's own kernels.
class Multiplier {
 public:
  Multiplier(std::shared_ptr<const OpRegistry> ops, const Job& job);
  Tensor operator()(const Tensor& a, const Tensor& b) const;

 private:
  Runner runner_;
};

/// A Hessian is the sum of transpose(x) @ x over the rows that a product has read. It says what
/// each pair of errors in the weights costs.
class Hessian {
 public:
  Hessian(int64_t width, const Multiplier& multiply);

  /// The tensor's last axis has the width.
  void add(const Tensor& rows);
  /// Returns the sums. Only those on and above the diagonal are complete.
  Tensor finish() &&;

 private:
  void add_waiting();

  const Multiplier* multiply_;
  Tensor sums_;
  /// Rows wait here until there are enough for an efficient product.
  Tensor waiting_;
  int64_t waiting_count_ = 0;
};

/// A Compensator rounds the matrices that read one input. It takes their columns in turn, and
/// shifts those that remain to make up for each one's error.
class Compensator {
 public:
  /// The Hessian must be finite.
  Compensator(const Tensor& hessian, const Multiplier& multiply);

  /// Takes float32 with a row for each output, and gives codes in blocks of `kRoundedBlock`.
  ops::BlockRows round(const Tensor& weights, Team& team) const;

 private:
  void factor(const Multiplier& multiply);

  const Multiplier* multiply_;
  /// The input channels are rounded from the last of these to the first.
  Ints order_;
  /// In that order, row k says how much of each later column's error column k takes on.
  Tensor feedback_;
  /// Says, for each input channel, what an error costs that the others cannot make up for.
  std::vector<float> importance_;
};

}  // namespace onward::quantization
