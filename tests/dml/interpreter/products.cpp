// The matrix product, and what slides a window over an image.

#include <algorithm>
#include <cmath>

#include "operator.h"

namespace onward::dml::interpreter {
namespace {

using Doubles = std::vector<double>;

/// Multiplies [m, k] times [k, n].
Doubles multiply(const Doubles& a, const Doubles& b, int64_t k) {
  constexpr int64_t kBand = 256;  // A band has this many columns, so that B's stay in the cache.
  const int64_t m = std::ssize(a) / k;
  const int64_t n = std::ssize(b) / k;
  Doubles y(m * n);
  for (int64_t first = 0; first < n; first += kBand) {
    const int64_t width = std::min(kBand, n - first);
    for (int64_t row = 0; row < m; ++row) {
      double* sums = &y[row * n + first];
      for (int64_t depth = 0; depth < k; ++depth) {
        const double factor = a[row * k + depth];
        const double* line = &b[depth * n + first];
        for (int64_t column = 0; column < width; ++column) sums[column] += factor * line[column];
      }
    }
  }
  return y;
}

/// Returns one matrix of a stack, as it is after its transform.
Doubles matrix(const Numbers& all, int64_t which, int64_t rows, int64_t columns,
               MatrixTransform transform) {
  Doubles result(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t at = transform == MatrixTransform::kNone ? i : i % columns * rows + i / columns;
    result[i] = static_cast<double>(all[which * rows * columns + at]);
  }
  return result;
}

bool gemm(const GemmDesc& d, Operator& op) {
  const View a = op.input(d.ATensor, kFloats, 4, 4);
  const View b = op.input(d.BTensor, bit(a.type), 4, 4);
  const View c = op.optional_input(d.CTensor, bit(a.type));
  const View y = op.output(d.OutputTensor, bit(a.type), 4, 4);
  const int64_t m = y.sizes[2];
  const int64_t n = y.sizes[3];
  const int64_t k = a.sizes[d.TransA == MatrixTransform::kNone ? 3 : 2];
  const auto sizes = [&](int64_t rows, int64_t columns, MatrixTransform transform) {
    if (transform == MatrixTransform::kTranspose) std::swap(rows, columns);
    return Sizes{y.sizes[0], y.sizes[1], rows, columns};
  };
  expect(a.sizes == sizes(m, k, d.TransA) && b.sizes == sizes(k, n, d.TransB) &&
             (!c || c.sizes == y.sizes),
         "the Sizes must be {batch, channel, M, K}, {batch, channel, K, N} and {batch, channel, M, "
         "N}");
  op.compute = [=, activate = fused_activation(d.FusedActivation)](const std::vector<Numbers>& in) {
    std::vector<Numbers> out(1);
    for (int64_t i = 0; i < y.sizes[0] * y.sizes[1]; ++i) {
      for (const double sum :
           multiply(matrix(in[0], i, m, k, d.TransA), matrix(in[1], i, k, n, d.TransB), k))
        out[0].push_back(activate(d.Alpha * sum + (c ? d.Beta * in[2][out[0].size()] : 0)));
    }
    return out;
  };
  return true;
}

/// Returns, for each tap of a window and each pixel of the output, its position in a channel, or -1
/// in the padding.
template <class Desc>
std::vector<Sizes> taps_of(const Desc& d, const View& x, const View& y, const Sizes& window,
                           const Sizes& dilations) {
  expect(x.rank() == d.DimensionCount + 2 && y.rank() == x.rank() && x.sizes[0] == y.sizes[0],
         "DimensionCount must be the number of spatial dimensions");
  const Sizes inputs(x.sizes.begin() + 2, x.sizes.end());
  const Sizes outputs(y.sizes.begin() + 2, y.sizes.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t room =
        inputs[i] + d.StartPadding[i] + d.EndPadding[i] - (window[i] - 1) * dilations[i] - 1;
    expect(
        d.Strides[i] > 0 && dilations[i] > 0 && room >= 0 && outputs[i] == room / d.Strides[i] + 1,
        "the output's Sizes do not follow from the window");
  }
  std::vector<Sizes> taps;
  for_each_index(window, [&](const Sizes& tap) {
    Sizes& places = taps.emplace_back();
    for_each_index(outputs, [&](const Sizes& pixel) {
      int64_t place = 0;
      for (size_t i = 0; i < inputs.size() && place >= 0; ++i) {
        const int64_t at = pixel[i] * d.Strides[i] + tap[i] * dilations[i] - d.StartPadding[i];
        place = at >= 0 && at < inputs[i] ? place * inputs[i] + at : -1;
      }
      places.push_back(place);
    });
  });
  return taps;
}

bool convolution(const ConvolutionDesc& d, Operator& op) {
  const View x = op.input(d.InputTensor, kFloats, 4, 5);
  const View w = op.input(d.FilterTensor, bit(x.type), x.rank(), x.rank());
  const View bias = op.optional_input(d.BiasTensor, bit(x.type));
  const View y = op.output(d.OutputTensor, bit(x.type));
  const auto taps =
      taps_of(d, x, y, {w.sizes.begin() + 2, w.sizes.end()}, array(d.Dilations, d.DimensionCount));
  expect(d.Mode == ConvolutionMode::kCrossCorrelation &&
             d.Direction == ConvolutionDirection::kForward &&
             array(d.OutputPadding, d.DimensionCount) == Sizes(d.DimensionCount),
         "the interpreter lacks this kind of convolution");
  const int64_t groups = d.GroupCount;
  expect(groups > 0 && w.sizes[1] * groups == x.sizes[1] && w.sizes[0] == y.sizes[1] &&
             w.sizes[0] % groups == 0,
         "the filter's Sizes must be {outputs, inputs / groups, ...}");
  expect(!bias || (bias.rank() == x.rank() && bias.sizes[1] == y.sizes[1] &&
                   count_of(bias.sizes) == y.sizes[1]),
         "the bias's Sizes must be {1, outputs, 1, ...}");
  op.compute = [=, activate = fused_activation(d.FusedActivation)](const std::vector<Numbers>& in) {
    const int64_t depth = w.sizes[1] * std::ssize(taps);
    const int64_t area = packed_strides(x.sizes)[1];
    std::vector<Numbers> out(1);
    for (int64_t image = 0; image < x.sizes[0] * groups; ++image) {
      Doubles patches;
      for (int64_t channel = image * w.sizes[1]; channel < (image + 1) * w.sizes[1]; ++channel) {
        for (const Sizes& places : taps) {
          for (const int64_t place : places)
            patches.push_back(place < 0 ? 0 : static_cast<double>(in[0][channel * area + place]));
        }
      }
      const Doubles filters =
          matrix(in[1], image % groups, w.sizes[0] / groups, depth, MatrixTransform::kNone);
      for (const double sum : multiply(filters, patches, depth))
        out[0].push_back(
            activate(sum + (bias ? in[2][out[0].size() / taps[0].size() % y.sizes[1]] : 0)));
    }
    return out;
  };
  return true;
}

/// `combine(values, window_size)` sees those that are no padding.
template <class Desc, class Combine>
bool pool(const Desc& d, Operator& op, const Sizes& dilations, Combine combine) {
  const View x = op.input(d.InputTensor, kFloats, 4, 5);
  const View y = op.output(d.OutputTensor, bit(x.type));
  const auto taps = taps_of(d, x, y, array(d.WindowSize, d.DimensionCount), dilations);
  expect(x.sizes[1] == y.sizes[1], "the input and the output must have the same channels");
  op.compute = [=](const std::vector<Numbers>& in) {
    std::vector<Numbers> out(1);
    for (auto image = in[0].begin(); image != in[0].end(); image += packed_strides(x.sizes)[1]) {
      for (size_t pixel = 0; pixel < taps[0].size(); ++pixel) {
        Numbers values;
        for (const Sizes& places : taps) {
          if (places[pixel] >= 0) values.push_back(image[places[pixel]]);
        }
        out[0].push_back(values.empty() ? NAN : combine(values, taps.size()));
      }
    }
    return out;
  };
  return true;
}

bool max_pool(const MaxPoolDesc& d, Operator& op) {
  pool(d, op, array(d.Dilations, d.DimensionCount),
       [](const Numbers& values, size_t) { return std::ranges::max(values); });
  op.no_output(d.OutputIndicesTensor);
  return true;
}

bool average_pool(const AveragePoolDesc& d, Operator& op) {
  return pool(d, op, Sizes(d.DimensionCount, 1),
              [counts_pads = d.IncludePadding != 0](const Numbers& values, size_t window) {
                Number sum = 0;
                for (const Number each : values) sum += each;
                return sum / (counts_pads ? window : values.size());
              });
}

}  // namespace

bool read_products(const OperatorDesc& d, Operator& op) {
  switch (d.Type) {
    case OperatorType::kGemm:
      return gemm(as<GemmDesc>(d), op);
    case OperatorType::kConvolution:
      return convolution(as<ConvolutionDesc>(d), op);
    case OperatorType::kMaxPool:
      return max_pool(as<MaxPoolDesc>(d), op);
    case OperatorType::kAveragePool:
      return average_pool(as<AveragePoolDesc>(d), op);
    default:
      return false;
  }
}

}  // namespace onward::dml::interpreter
