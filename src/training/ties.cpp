#include "training/ties.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <unordered_map>

#include "adapters/products.h"
#include "base/hash.h"

namespace onward::training {
namespace {

std::string_view element(const Tensor& tensor, int64_t index) {
  const size_t width = size_of(tensor.dtype());
  return {reinterpret_cast<const char*>(tensor.bytes()) + index * width, width};
}

/// A matrix and its transpose have the same hash, and hardly any other matrix does.
uint64_t diagonal_hash(const Tensor& matrix) {
  const Shape& shape = matrix.shape();
  uint64_t hash = matrix.size();
  for (int64_t i = 0; i < std::min(shape[0], shape[1]); ++i)
    hash = mix(hash, element(matrix, i * shape[1] + i));
  return hash;
}

/// Zeros, constants, identities and masks have few different numbers, and are equal by accident.
bool is_varied(const Tensor& matrix) {
  const auto enough = static_cast<size_t>(std::clamp<int64_t>(matrix.size() / 2, 4, 16));
  std::set<std::string_view> seen;
  for (int64_t i = 0; i < matrix.size() && seen.size() < enough; ++i)
    seen.insert(element(matrix, i));
  return seen.size() == enough;
}

/// Returns whether `name` is `stem`, an underscore and a number.
bool is_numbered(std::string_view name, std::string_view stem) {
  return name.size() > stem.size() + 1 && name.starts_with(stem) && name[stem.size()] == '_' &&
         name.find_first_not_of("0123456789", stem.size() + 1) == std::string_view::npos;
}

/// Returns whether one of PyTorch's exporters made the name up. A parameter that is stored as it is
/// keeps the name that it has in its module.
bool is_made_up(std::string_view name) {
  return name.starts_with("onnx::") ||
         name.find_first_not_of("0123456789") == std::string_view::npos ||
         std::ranges::any_of(
             std::array{"val", "_v", "t", "numpy_t", "permute", "transpose"},
             [&](std::string_view stem) { return name == stem || is_numbered(name, stem); });
}

struct Matrix {
  const Weight* weight;
  const Value* value;

  const Tensor& tensor() const { return *value->constant(); }
  /// Returns the name of the module that the matrix probably belongs to.
  std::string_view module() const {
    const std::string_view name = weight->aliases.empty() ? weight->name : weight->aliases[0];
    return name.substr(0, name.rfind('.'));
  }
};

/// PyTorch stores a weight once for each product that it is transposed for. But a layer that was
/// cloned, and has not been trained since, is equal to its original too. A clone is another module,
/// and has an equal bias.
bool is_used_again(const Matrix& source, const Matrix& copy) {
  if (!is_made_up(source.weight->name) || source.weight->aliases.empty()) return false;
  const Value* bias = adapters::bias_of(*source.value);
  const Value* other = adapters::bias_of(*copy.value);
  if (bias != nullptr && other != nullptr && bias->constant() != nullptr &&
      other->constant() != nullptr)
    return bias == other || *bias->constant() != *other->constant();
  // The exporter numbers a module's calls after the first.
  return is_numbered(copy.module(), source.module());
}

std::optional<Tie> tie_between(const Matrix& source, const Matrix& copy, bool is_from_pytorch) {
  if (is_from_pytorch && !is_made_up(copy.weight->name)) return std::nullopt;
  const bool is_equal = source.tensor() == copy.tensor();
  const bool is_tied = is_equal ? is_from_pytorch && is_used_again(source, copy)
                                : transposed_tensor(source.tensor()) == copy.tensor();
  return is_tied ? std::optional(Tie{source.weight->name, !is_equal}) : std::nullopt;
}

std::vector<Matrix> matrices_among(const std::vector<Weight>& weights, const Values& initializers) {
  std::unordered_map<std::string_view, const Value*> values;
  for (const Value* value : initializers) values[value->name] = value;
  std::vector<Matrix> matrices;
  for (const Weight& weight : weights) {
    const Matrix matrix = {&weight, values.at(weight.name)};
    if (weight.shape.size() == 2 && is_varied(matrix.tensor())) matrices.push_back(matrix);
  }
  return matrices;
}

}  // namespace

/// Works in square blocks, so that both matrices are read and written through the cache.
Tensor transposed_tensor(const Tensor& matrix) {
  constexpr int64_t kBlock = 32;
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  const size_t width = size_of(matrix.dtype());
  Tensor result(matrix.dtype(), {columns, rows});
  const std::byte* from = matrix.bytes();
  std::byte* to = result.bytes();
  for (int64_t top = 0; top < rows; top += kBlock) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = top; i < std::min(top + kBlock, rows); ++i)
        std::memcpy(to + (j * rows + i) * width, from + (i * columns + j) * width, width);
    }
  }
  return result;
}

Tensor Tie::copy_of(const Tensor& weight) const {
  return is_transposed ? transposed_tensor(weight) : weight.clone();
}

Ties find_ties(const std::vector<Weight>& weights, const Values& initializers,
               bool is_from_pytorch) {
  std::vector<Matrix> matrices = matrices_among(weights, initializers);
  // The one weight goes by its real name, if the file has that.
  std::stable_partition(matrices.begin(), matrices.end(),
                        [](const Matrix& each) { return !is_made_up(each.weight->name); });
  Ties ties;
  std::unordered_map<uint64_t, std::vector<Matrix>> sources;
  for (const Matrix& matrix : matrices) {
    std::vector<Matrix>& similar = sources[diagonal_hash(matrix.tensor())];
    // Where a whole model was cloned, a copy belongs to the source whose name is most like its own.
    ptrdiff_t best = -1;
    for (const Matrix& source : similar) {
      const std::string_view module = source.module();
      const ptrdiff_t likeness =
          std::ranges::mismatch(module, matrix.module()).in1 - module.begin();
      if (likeness <= best) continue;
      if (const auto tie = tie_between(source, matrix, is_from_pytorch)) {
        ties[matrix.weight->name] = *tie;
        best = likeness;
      }
    }
    if (best < 0) similar.push_back(matrix);
  }
  return ties;
}

}  // namespace onward::training
