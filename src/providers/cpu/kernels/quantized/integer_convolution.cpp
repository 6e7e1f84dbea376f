// Convolution of 8-bit codes, with channels last. As in float32, the matrix product reads patches
// where they lie in the padded image.

#include <algorithm>
#include <utility>

#include "ops/geometry.h"
#include "providers/cpu/compute/convolution/patches.h"
#include "providers/cpu/compute/quantized/integer_winograd.h"
#include "providers/cpu/kernels/quantized/integer_product.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// A CodeImage is the image with its zero point around it, and each group's channels as whole
/// words.
class CodeImage {
 public:
  CodeImage(Setup& s, ops::Window window, const CodeMatrices& filters)
      : window_(std::move(window)),
        groups_(filters.count),
        channels_(s.shape().back()),
        layout_(filters.kernels(), s.dtype(), filters.depth),
        shape_(s.shape()) {
    for (size_t i = 0; i < window_.size(); ++i) {
      shape_[i + 1] += window_[i].pad_begin + window_[i].pad_end;
    }
    is_copied_ = !layout_.is_native() || shape_ != s.shape();
    shape_.back() = groups_ * layout_.words();
    if (!is_copied_) return;
    copy_ = s.reserve(element_count(shape_) * sizeof(int32_t));
    blank_size_ = element_count(Shape{shape_[window_.size()], channels_});
    blank_ = s.reserve(blank_size_);
  }

  /// The channels are counted in words.
  const Shape& shape() const { return shape_; }
  int64_t group_words() const { return layout_.words(); }

  const uint8_t* of(const Call& call) const {
    if (!is_copied_ || blank_size_ == 0) return call.in<uint8_t>(0);
    auto* copy = call.scratch<uint8_t>(copy_);
    auto* blank = call.scratch<uint8_t>(blank_);
    std::fill_n(blank, blank_size_, Broadcast<uint8_t>{call.in<uint8_t>(kInputZeroInput)}[0]);
    const int64_t last = std::ssize(window_);
    const int64_t row_bytes = 4 * product(shape_, last);
    const auto& axis = window_.back();
    const auto fill_rows = [&](int64_t row, int64_t end) {
      for (uint8_t* target = copy + row * row_bytes; row < end; ++row) {
        const uint8_t* source = unpadded_row(call.in<uint8_t>(0), window_, channels_, row);
        target = layout_.lay_out(blank, axis.pad_begin * groups_, target);
        target = layout_.lay_out(source != nullptr ? source : blank, axis.input * groups_, target);
        target = layout_.lay_out(blank, axis.pad_end * groups_, target);
      }
    };
    call.team().for_ranges(product(shape_, 0, last), static_cast<double>(row_bytes) / 8, fill_rows);
    return copy;
  }

 private:
  ops::Window window_;
  int64_t groups_;
  int64_t channels_;
  CodeRows layout_;
  Shape shape_;
  bool is_copied_;
  size_t copy_ = 0;
  size_t blank_ = 0;  ///< A row of zero points.
  int64_t blank_size_ = 0;
};

Launch integer_conv(Setup& s, const Simd& simd) {
  const bool is_packed = s.node.has("weight_shape");
  const Shape weights = is_packed ? s.node.ints("weight_shape") : s.shape(1);
  Shape shape = s.shape();
  const ops::Window window =
      ops::window_of(s.node, {shape.begin() + 1, shape.end() - 1}, ops::spatial(weights));
  for (size_t i = 0; i < window.size(); ++i) shape[i + 1] = window[i].output;
  shape.back() = weights[0];

  const IntegerEpilogue epilogue(s, simd, shape);
  if (s.node.flag("winograd_tile")) {
    const IntegerWinograd winograd(simd, window, shape[0], s.dtype(), weights, epilogue.post_ops(),
                                   s.threads());
    return [=, scratch = s.reserve(winograd.scratch_bytes())](const Call& call) {
      winograd.run(call.team(), epilogue.operands(call, call.in<uint8_t>(0), call.in<int32_t>(1)),
                   call.scratch<int32_t>(scratch));
      epilogue.finish(call);
    };
  }

  const auto filters = with_pairing(CodeMatrices::of_filters(simd, s.node.dtype("weight_dtype"),
                                                             weights, s.node.integer("group")),
                                    s.node);
  const size_t scratch = is_packed ? 0 : s.reserve(filters.size() * sizeof(int32_t));
  const CodeImage image(s, window, filters);
  const auto gemm = std::make_shared<IntegerGemm>(
      simd, patches_of(image.shape(), window, image.group_words(), filters.columns, filters.count),
      s.dtype(), filters, epilogue.post_ops(), s.threads(), filters.count);
  return [=, group_size = filters.matrix_size()](const Call& call) {
    const int32_t* packed = is_packed ? call.in<int32_t>(1) : call.scratch<int32_t>(scratch);
    if (!is_packed) {
      filters.pack(filters.matrices_of_filters(call.in<uint8_t>(1), call.team()).data(),
                   call.scratch<int32_t>(scratch), call.team());
    }
    const uint8_t* codes = image.of(call);
    gemm->run(call.team(), [&](int64_t group) {
      return epilogue.operands(call, codes + 4 * group * image.group_words(),
                               packed + group * group_size, group * filters.columns);
    });
    epilogue.finish(call);
  };
}

}  // namespace

void add_integer_convolution(KernelTable& table) {
  table.add(kIntegerConv, any_type, integer_conv);
}

}  // namespace onward::cpu
