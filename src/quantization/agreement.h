// How far a quantized model's outputs are from the original's.
#pragma once

#include "quantization/draft.h"
#include "quantization/spool.h"

namespace onward::quantization {

/// Outputs that change their shape, or stop being finite, count as having this error.
constexpr double kBrokenError = 1e3;

struct Agreement {
  /// This is the root mean square of the differences, as a share of the standard deviation of the
  /// original's numbers, for the worst of the judged values. For a language model it is the mean KL
  /// divergence of the next token's distribution, in nats.
  double error = 0;
  /// These are the mean and the least, over the examples, of the cosine of that worst value.
  double cosine = 1;
  double least_cosine = 1;
  /// This is the share of its rows whose largest number stays in place.
  double top1 = 1;
  /// This is the place of that value among the judged ones.
  size_t worst = 0;
  /// Independent causes of error add up in this measure of it.
  double loss = 0;
  /// Holds the loss of that worst value on each example alone.
  std::vector<double> losses = {};
};

/// Returns the `Agreement::loss` that goes with an error.
inline double loss_of(const Job& job, double error) {
  return job.is_language_model() ? error : error * error;
}

/// Returns the values that tell whether the model still works. They are its outputs, with two
/// exceptions. Where an output is a choice, such as a label or the best boxes, the scores behind it
/// are judged. And the parts of a Concat are judged apart, since they may differ in their units.
Values values_to_judge(const Model& model, const Job& job);

/// A Judge knows what the original gives for the held-out examples.
class Judge {
 public:
  /// `original` gives the judged values.
  Judge(const Runner& original, const Job& job);

  /// `outputs(i)` gives the judged values for the held-out example `examples[i]`.
  Agreement operator()(const Ints& examples, FunctionRef<std::vector<Tensor>(size_t)> outputs);

 private:
  const Job* job_;
  Spool expected_;
  /// For each judged value, this has the variance that each example's errors are divided by.
  std::vector<std::vector<double>> variances_;
};

}  // namespace onward::quantization
