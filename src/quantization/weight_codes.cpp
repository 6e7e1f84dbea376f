#include "quantization/weight_codes.h"

#include <cmath>

#include "base/numbers/block_rounding.h"

namespace onward::quantization {
namespace {

Codes as_block_codes(const ops::BlockRows& rows, int64_t count) {
  const int64_t blocks = std::ssize(rows.scales) / count;
  return {Tensor::of(rows.codes, {count, blocks, std::ssize(rows.codes) / count / blocks}),
          Tensor::of(rows.scales, {count, blocks})};
}

Tensor transposed_bytes(const Tensor& matrix) {
  constexpr int64_t kTile = 32;
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  Tensor result(matrix.dtype(), {columns, rows});
  const auto* source = matrix.data<int8_t>();
  auto* target = result.data<int8_t>();
  for (int64_t first = 0; first < rows; first += kTile) {
    const int64_t end = std::min(first + kTile, rows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < end; ++row)
        target[column * rows + row] = source[row * columns + column];
    }
  }
  return result;
}

/// A MatMul wants a column for each output, and a convolution its filters' own shape.
Tensor as_node_takes(const Layer& layer, const Tensor& rows) {
  if (layer.kind == Layer::Kind::kMatMul) return transposed_bytes(rows);
  const Shape shape = layer.node->input(layer.slot)->facts.static_shape().value();
  return shape[0] == rows.shape()[0] ? rows.reshaped(shape) : rows;
}

}  // namespace

void WeightCodes::calibrate(const std::vector<Site>& sites) {
  for (const Site& site : sites) {
    Input input = {best_coding(site, site.divisors), {}};
    for (size_t c = 0; c < site.divisors.size(); ++c)
      input.means.push_back(static_cast<float>(site.histograms[c].mean()) / site.divisors[c]);
    for (const size_t reader : site.readers) inputs_[reader] = input;
  }
}

void WeightCodes::set_blocks(size_t layer, const ops::BlockRows& rows) {
  codes_[key_of(layer, Form::kBlocks4)] = as_block_codes(rows, layers()[layer].matrix().rows());
}

WeightCodes::Key WeightCodes::key_of(size_t layer, Form form, size_t stack) const {
  const ops::StoredMatrix& matrix = layers()[layer].matrices[stack];
  // Blocks lie alike for all kinds, so a table shares them with the product that it is tied to.
  const bool has_blocks = form == Form::kBlocks4 || form == Form::kBlocks8;
  return {matrix.tensors[0].bytes(), matrix.rows(), matrix.is_transposed,
          has_blocks ? Layer::Kind::kMatMul : layers()[layer].kind,
          form == Form::kDynamic ? Form::kStatic : form};
}

std::vector<float> WeightCodes::own_bias(size_t layer) const {
  const Value* bias = layers()[layer].bias();
  if (bias == nullptr) return {};
  const std::vector<double> numbers = bias->constant()->to_doubles();
  return {numbers.begin(), numbers.end()};
}

ByteRows WeightCodes::bytes(size_t layer, Form form) const {
  // Runtimes keep a bias in 32 bits, in steps of the two scales' product. A row whose weights are
  // all tiny needs a larger scale than theirs for that.
  constexpr float kMostBiasSteps = 0x1p29F;
  std::vector<float> least_scales;
  if (inputs_.contains(layer)) least_scales = own_bias(layer);
  for (float& x : least_scales) x = std::abs(x) / kMostBiasSteps / input_coding(layer).scale;
  Team team(job_->session.threads);
  return round_to_bytes(layers()[layer], form != Form::kByteWeights, least_scales, team);
}

const Codes& WeightCodes::of(size_t layer, Form form, size_t stack) {
  const Key key = key_of(layer, form, stack);
  if (const auto known = codes_.find(key); known != codes_.end()) return known->second;
  ops::StoredMatrix matrix = layers()[layer].matrices[stack];
  if (form == Form::kBlocks4 || form == Form::kBlocks8) {
    matrix.bits = form == Form::kBlocks4 ? 4 : 8;
    Team team(job_->session.threads);
    const ops::BlockRows rows = matrix.read_all_blocks(team);
    matrix.release(0, matrix.rows());
    return codes_[key] = as_block_codes(rows, matrix.rows());
  }
  const ByteRows rows = bytes(layer, form);
  return codes_[key] = {as_node_takes(layers()[layer], rows.codes), Tensor::of(rows.scales)};
}

const Tensor& WeightCodes::narrowed(const Tensor& constant, DType dtype) {
  const auto [entry, is_new] = narrowed_.try_emplace({constant.bytes(), constant.shape()});
  if (is_new) entry->second = constant.cast(dtype);
  constant.release_pages();
  return entry->second;
}

const std::vector<float>& WeightCodes::bias(size_t layer, Form form) {
  const auto [entry, is_new] = biases_.try_emplace({layer, form});
  std::vector<float>& bias = entry->second;
  if (!is_new) return bias;
  bias = own_bias(layer);
  const auto input = inputs_.find(layer);
  if (input == inputs_.end()) return bias;
  const Layer& own = layers()[layer];
  const auto& [codes, scales] = of(layer, form);
  const ByteRows rows = {own.kind == Layer::Kind::kMatMul ? transposed_bytes(codes) : codes,
                         {scales.span<float>().begin(), scales.span<float>().end()}};
  Team team(job_->session.threads);
  const std::vector<float> lost = lost_means(own, rows, input->second.means, team);
  bias.resize(lost.size());
  for (size_t i = 0; i < lost.size(); ++i) bias[i] += lost[i];
  return bias;
}

}  // namespace onward::quantization
