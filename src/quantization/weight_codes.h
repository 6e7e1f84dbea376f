// The layers' weights in each of their forms.
#pragma once

#include "quantization/byte_rounding.h"
#include "quantization/calibration.h"
#include "quantization/forms.h"

namespace onward::quantization {

/// A layer's Codes are tensors as its nodes take them.
struct Codes {
  Tensor codes;
  Tensor scales;
};

/// WeightCodes rounds each matrix once for each form, when that is first wanted. Layers that share
/// their weights get the same tensors.
class WeightCodes {
 public:
  WeightCodes(const std::vector<Layer>& layers, const Job& job) : layers_(&layers), job_(&job) {}

  /// Takes the ranges and the means of the layers' inputs.
  void calibrate(const std::vector<Site>& sites);
  /// Takes 4-bit codes in place of those that rounding to the nearest would give.
  void set_blocks(size_t layer, const ops::BlockRows& rows);

  const std::vector<Layer>& layers() const { return *layers_; }
  const Job& job() const { return *job_; }
  const InputCoding& input_coding(size_t layer) const { return inputs_.at(layer).coding; }

  /// `stack` picks one of the layer's matrices.
  const Codes& of(size_t layer, Form form, size_t stack = 0);
  /// Returns a product's bias in a form with int8 weights. It makes up for what rounding takes from
  /// the results' means. It is empty if the layer has none, and there is nothing to make up for.
  const std::vector<float>& bias(size_t layer, Form form);
  /// Returns one of the model's constants in a 16-bit type.
  const Tensor& narrowed(const Tensor& constant, DType dtype);

 private:
  struct Input {
    InputCoding coding;
    std::vector<float> means;
  };
  /// The address, the rows and the layout tell a matrix from others.
  using Key = std::tuple<const void*, int64_t, bool, Layer::Kind, Form>;

  Key key_of(size_t layer, Form form, size_t stack = 0) const;
  ByteRows bytes(size_t layer, Form form) const;
  std::vector<float> own_bias(size_t layer) const;

  const std::vector<Layer>* layers_;
  const Job* job_;
  std::map<size_t, Input> inputs_;
  std::map<Key, Codes> codes_;
  std::map<std::pair<const void*, Shape>, Tensor> narrowed_;
  std::map<std::pair<size_t, Form>, std::vector<float>> biases_;
};

}  // namespace onward::quantization
