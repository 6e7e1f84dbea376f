// cuDNN's descriptors, each of which is a set of attributes.
#pragma once

#include <cstring>
#include <memory>

#include "world.h"

namespace onward::gpu::cuda::fake {

struct Descriptor;
using Shared = std::shared_ptr<Descriptor>;

struct Descriptor {
  struct Values {
    dnn::Type type;
    /// Each value takes a word, unless they are descriptors.
    std::vector<uint64_t> words;
    std::vector<Shared> descriptors;
  };

  bool has(dnn::Name name) const { return attributes.contains(name); }
  const Descriptor& part(dnn::Name name) const { return *attributes.at(name).descriptors.at(0); }
  template <class T>
  T get(dnn::Name name) const {
    T value = {};
    if (has(name)) std::memcpy(&value, attributes.at(name).words.data(), sizeof value);
    return value;
  }
  Ints ints(dnn::Name name) const {
    return {attributes.at(name).words.begin(), attributes.at(name).words.end()};
  }

  // These are for a tensor.
  Shape sizes() const { return ints(dnn::Name::kDimensions); }
  Ints strides() const { return ints(dnn::Name::kStrides); }
  DType dtype() const;
  int64_t id() const { return get<int64_t>(dnn::Name::kId); }
  bool is_virtual() const { return get<bool>(dnn::Name::kIsVirtual); }
  /// Returns how many elements there are from its first to its last.
  int64_t extent() const;

  /// These are for an operation, and list its tensors.
  std::vector<const Descriptor*> inputs() const;
  const Descriptor& result() const;
  /// This is for a graph.
  const std::vector<Shared>& operations() const {
    return attributes.at(dnn::Name::kGraphOperations).descriptors;
  }

  dnn::Kind kind;
  bool is_final = false;
  std::map<dnn::Name, Values> attributes = {};
};

/// A ConvolutionParts names the attributes of one of the three kinds of convolution.
struct ConvolutionParts {
  dnn::Name alpha, beta, convolution, x, w, y;
};
/// Returns none for any other kind.
std::optional<ConvolutionParts> convolution_parts(dnn::Kind kind);

/// These abort unless the attribute, or the whole descriptor, is as cuDNN's header says it must be.
void check_attribute(const Descriptor& owner, dnn::Name name, const Descriptor::Values& values);
void check_descriptor(const Descriptor& descriptor);

/// Returns the work of a graph, whose tensors that are not virtual lie at these addresses.
/// Float32 operands keep this many bits of their fraction.
Work graph_work(const Shared& graph, const std::map<int64_t, void*>& addresses, int bits);

}  // namespace onward::gpu::cuda::fake
