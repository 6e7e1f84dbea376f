// The image operators that interpolate nothing.

#include "providers/cpu/kernels/image/images.h"

#include <algorithm>
#include <numeric>

namespace onward::cpu {
namespace {

/// Returns the centre of pixel `i` of `size`, where the image reaches from -1 to 1.
double unit_position(int64_t i, int64_t size, bool aligns_corners) {
  if (!aligns_corners) return static_cast<double>(2 * i + 1) / static_cast<double>(size) - 1;
  return size > 1 ? static_cast<double>(2 * i) / static_cast<double>(size - 1) - 1 : -1;
}

template <class T>
Launch affine_grid_of(const Setup& s) {
  return [shape = s.out_shape(), aligns = s.node.flag("align_corners")](const Call& call) {
    const int64_t rank = shape.back();
    const int64_t width = shape[rank];
    std::vector<double> columns(width);
    for (int64_t x = 0; x < width; ++x) columns[x] = unit_position(x, width, aligns);
    const auto fill_rows = [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        std::array<double, 3> position = {};  // The innermost axis comes first.
        int64_t image = row;
        for (int64_t i = 1; i < rank; image /= shape[rank - i++]) {
          position[i] = unit_position(image % shape[rank - i], shape[rank - i], aligns);
        }
        std::array<double, 3> slopes;
        std::array<double, 3> starts;
        for (int64_t i = 0; i < rank; ++i) {
          const T* theta = call.in<T>(0) + (image * rank + i) * (rank + 1);
          slopes[i] = theta[0];
          starts[i] = std::inner_product(theta + 1, theta + rank, position.begin() + 1,
                                         double{theta[rank]});
        }
        const auto fill = [&]<int kRank>(T* y) {
          for (const double column : columns) {
            for (int i = 0; i < kRank; ++i) *y++ = static_cast<T>(starts[i] + slopes[i] * column);
          }
        };
        T* y = call.out<T>() + row * width * rank;
        rank == 2 ? fill.template operator()<2>(y) : fill.template operator()<3>(y);
      }
    };
    call.team().for_ranges(product(shape, 0, rank), static_cast<double>(100 + 3 * width),
                           fill_rows);
  };
}

Launch affine_grid(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() { return affine_grid_of<T>(s); });
}

/// Returns the pixels, begin to end, of one of `bins` bins between two corners.
template <class T>
std::pair<int64_t, int64_t> bin_range(T from, T to, int64_t bin, int64_t bins, int64_t size) {
  const T first = std::round(from);
  const T width = std::max<T>(std::round(to) - first + 1, 1) / static_cast<T>(bins);
  const auto pixel = [&](T offset) {
    return static_cast<int64_t>(confine(first + offset, 0, static_cast<double>(size)));
  };
  return {pixel(std::floor(static_cast<T>(bin) * width)),
          pixel(std::ceil(static_cast<T>(bin + 1) * width))};
}

template <class T>
Launch max_roi_pool_of(const Setup& s) {
  return [in = s.shape(), out = s.out_shape(),
          scale = T{s.node.real("spatial_scale")}](const Call& call) {
    const auto pool_planes = [&](int64_t plane, int64_t end) {
      // These hold the region's bins down the image, and then those across it.
      std::vector<std::pair<int64_t, int64_t>> bins;
      for (; plane < end; ++plane) {
        const T* roi = call.in<T>(1) + plane / out[1] * 5;
        if (bins.empty() || plane % out[1] == 0) {
          bins.clear();
          for (const int axis : {2, 3}) {
            for (int64_t i = 0; i < out[axis]; ++i)
              bins.push_back(
                  bin_range(roi[4 - axis] * scale, roi[6 - axis] * scale, i, out[axis], in[axis]));
          }
        }
        const int64_t image = checked_batch_index(roi[0], in[0]);
        const T* x = call.in<T>(0) + (image * in[1] + plane % out[1]) * in[2] * in[3];
        T* y = call.out<T>() + plane * out[2] * out[3];
        for (int64_t i = 0; i < out[2]; ++i) {
          const auto [top, bottom] = bins[i];
          for (int64_t j = 0; j < out[3]; ++j) {
            const auto [left, right] = bins[out[2] + j];
            T best = top < bottom && left < right ? x[top * in[3] + left] : 0;
            for (int64_t row = top; row < bottom && left < right; ++row) {
              for (int64_t k = left; k < right; ++k) best = std::max(best, x[row * in[3] + k]);
            }
            *y++ = best;
          }
        }
      }
    };
    call.team().for_ranges(out[0] * out[1], static_cast<double>(64 * out[2] * out[3]), pool_planes);
  };
}

Launch max_roi_pool(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() { return max_roi_pool_of<T>(s); });
}

template <class T>
struct Box {
  Box(const T* numbers, bool is_centred) {
    for (const int i : {0, 1}) {
      const T a = numbers[i];
      const T b = numbers[i + 2];
      low[i] = is_centred ? a - b / 2 : std::min(a, b);
      high[i] = is_centred ? a + b / 2 : std::max(a, b);
    }
    area = (high[0] - low[0]) * (high[1] - low[1]);
  }

  /// Returns whether the intersection's share of the union is above `threshold`.
  bool overlaps(const Box& other, T threshold) const {
    T common = 1;
    for (const int i : {0, 1}) {
      const T side = std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]);
      if (!(side > 0)) return false;
      common *= side;
    }
    return common / (area + other.area - common) > threshold;
  }

  std::array<T, 2> low;
  std::array<T, 2> high;
  T area;
};

struct Suppression {
  int64_t most;
  double overlap;
  std::optional<double> least_score;
  bool is_centred;

  /// Returns the boxes that one class keeps, best first. Those whose score is NaN are never kept.
  template <class T>
  Ints select(const T* boxes, const T* scores, int64_t count) const {
    // The indices are negated, so that the first box wins a tie.
    std::vector<std::pair<T, int64_t>> heap;
    for (int64_t i = 0; i < count; ++i) {
      if (least_score ? scores[i] > *least_score : !std::isnan(scores[i])) {
        heap.emplace_back(scores[i], -i);
      }
    }
    std::ranges::make_heap(heap);
    std::vector<Box<T>> kept;
    Ints indices;
    for (; !heap.empty() && std::ssize(kept) < most; heap.pop_back()) {
      std::ranges::pop_heap(heap);
      const Box<T> box(boxes - 4 * heap.back().second, is_centred);
      const auto hides = [&](const Box<T>& other) {
        return box.overlaps(other, static_cast<T>(overlap));
      };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      indices.push_back(-heap.back().second);
    }
    return indices;
  }
};

Suppression suppression_of(const DynamicCall& call) {
  const int64_t format = call.node.integer("center_point_box");
  require(format == 0 || format == 1, "expected 'center_point_box' to be 0 or 1, got {}", format);
  const double overlap = call.has(3) ? call.tensor(3).to_double() : 0;
  require(overlap >= 0 && overlap <= 1, "expected the IoU threshold to be from 0 to 1, got {}",
          overlap);
  return {call.has(2) ? call.tensor(2).to_int() : 0, overlap,
          call.has(4) ? std::optional(call.tensor(4).to_double()) : std::nullopt, format == 1};
}

std::vector<Datum> non_max_suppression(const DynamicCall& call) {
  const Tensor& boxes = call.tensor(0);
  const Tensor& scores = call.tensor(1);
  const Shape& shape = scores.shape();
  require(shape.size() == 3 && boxes.shape() == Shape{shape[0], shape[2], 4},
          "expected boxes [batch, box, 4] and scores [batch, class, box], got {} and {}",
          boxes.shape(), shape);
  const Suppression suppression = suppression_of(call);
  Ints selected;
  for (int64_t line = 0; line * shape[2] < scores.size(); ++line) {
    const int64_t image = line / shape[1];
    const Ints kept = visit_float(boxes.dtype(), [&]<class T>() {
      return suppression.select(boxes.data<T>() + image * shape[2] * 4,
                                scores.data<T>() + line * shape[2], shape[2]);
    });
    for (const int64_t box : kept) selected.insert(selected.end(), {image, line % shape[1], box});
  }
  return {Tensor::of(selected, {std::ssize(selected) / 3, 3})};
}

}  // namespace

void add_images(KernelTable& table) {
  table.add("AffineGrid", native_floats, affine_grid);
  table.add("MaxRoiPool", native_floats, max_roi_pool);
  table.add("NonMaxSuppression", native_floats, non_max_suppression);
}

}  // namespace onward::cpu
