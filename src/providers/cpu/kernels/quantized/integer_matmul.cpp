// Matrix products of 8-bit codes.

#include "graph/dim.h"
#include "providers/cpu/kernels/quantized/integer_product.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// A LeftOperand is input 0 as rows of words: where it lies if that will do, and otherwise a copy.
class LeftOperand {
 public:
  LeftOperand(Setup& s, const CodeMatrices& right)
      : length_(s.shape().back()),
        rows_(product(s.shape(), 0, s.rank() - 1)),
        layout_(right.kernels(), s.dtype(), length_) {
    if (!layout_.is_native()) scratch_ = s.reserve(element_count(Shape{rows_, words(), 4}));
  }

  int64_t rows() const { return rows_; }
  int64_t words() const { return layout_.words(); }

  const uint8_t* of(const Call& call) const {
    if (layout_.is_native()) return call.in<uint8_t>(0);
    auto* copy = call.scratch<uint8_t>(scratch_);
    call.team().for_ranges(rows_, static_cast<double>(length_) / 8, [&](int64_t row, int64_t end) {
      layout_.lay_out(call.in<uint8_t>(0) + row * length_, end - row, copy + row * words() * 4);
    });
    return copy;
  }

 private:
  int64_t length_;
  int64_t rows_;
  CodeRows layout_;
  size_t scratch_ = 0;
};

Launch integer_linear(Setup& s, const Simd& simd) {
  const int64_t k = s.node.ints("weight_shape")[0];
  const int64_t n = s.node.ints("weight_shape")[1];
  Shape shape = s.shape();
  shape.back() = n;
  const IntegerEpilogue epilogue(s, simd, shape);
  const CodeMatrices right = with_pairing({simd, s.node.dtype("weight_dtype"), 1, 1, k, n}, s.node);
  const LeftOperand left(s, right);
  const IntegerGemm gemm(simd, {left.rows(), n, left.words(), left.words(), n}, s.dtype(), right,
                         epilogue.post_ops(), s.threads());
  return [=](const Call& call) {
    const IntegerOperands operands = epilogue.operands(call, left.of(call), call.in<int32_t>(1));
    gemm.run(call.team(), [&](int64_t) { return operands; });
    epilogue.finish(call);
  };
}

Shape batch_of(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2)};
}

/// A BatchedInput says where each product of a batch finds its part of an input whose leading axes
/// broadcast.
class BatchedInput {
 public:
  BatchedInput(const Setup& s, size_t input, const Shape& batch) : input_(input), batch_(batch) {
    const Shape shape = s.has(input) ? s.shape(input) : Shape();
    const Shape own_batch = batch_of(shape);
    strides_ = broadcast_strides(own_batch, std::ssize(batch));
    size_ = product(shape, std::ssize(own_batch));
  }

  /// Returns which of its matrices product `i` reads.
  int64_t matrix(int64_t i) const {
    int64_t index = 0;
    for (size_t axis = batch_.size(); axis-- > 0; i /= batch_[axis]) {
      index += i % batch_[axis] * strides_[axis];
    }
    return index;
  }

  Broadcast<uint8_t> zero_points(const Call& call, int64_t i) const {
    const auto* all = call.in<uint8_t>(input_);
    if (all == nullptr) return {};
    return {all + matrix(i) * size_, size_ > 1 ? 1 : 0};
  }

 private:
  size_t input_;
  Shape batch_;
  Ints strides_;
  int64_t size_;
};

/// B is packed in each run.
Launch matmul_integer(Setup& s, const Simd& simd) {
  const Shape a = s.shape(0);
  const Shape b = s.shape(1);
  const Shape batch = to_ints(broadcast(to_dims(batch_of(a)), to_dims(batch_of(b)))).value();
  const int64_t m = a.size() > 1 ? a[a.size() - 2] : 1;
  const int64_t n = b.size() > 1 ? b.back() : 1;
  const CodeMatrices right(simd, s.dtype(1), product(batch_of(b)), 1, a.back(), n);
  const LeftOperand left(s, right);
  const size_t scratch = s.reserve(right.size() * sizeof(int32_t));
  const IntegerGemm gemm(simd, {m, n, left.words(), left.words(), n}, s.dtype(), right, {},
                         s.threads(), product(batch));
  const std::array<BatchedInput, 4> inputs = {
      {{s, 0, batch}, {s, 1, batch}, {s, 2, batch}, {s, 3, batch}}};
  return [=, matrix_size = right.matrix_size()](const Call& call) {
    const uint8_t* rows = left.of(call);
    auto* packed = call.scratch<int32_t>(scratch);
    right.pack(call.in<uint8_t>(1), packed, call.team());
    gemm.run(call.team(), [&](int64_t i) {
      return IntegerOperands{rows + inputs[0].matrix(i) * m * left.words() * 4,
                             packed + inputs[1].matrix(i) * matrix_size,
                             call.out<int32_t>() + i * m * n, inputs[2].zero_points(call, i),
                             inputs[3].zero_points(call, i)};
    });
  };
}

}  // namespace

void add_integer_matmul(KernelTable& table) {
  table.add(kIntegerLinear, any_type, integer_linear);
  table.add("MatMulInteger", any_type, matmul_integer);
}

}  // namespace onward::cpu
