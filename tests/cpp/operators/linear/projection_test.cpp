// Products with weights that are packed as they are stored, against products of their floats.

#include "ops/linear/projection.h"

#include "ops/decomposition.h"
#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

class StoredWeightKernels : public EachIsa {
 protected:
  /// Returns the numbers that a matrix stands for once it is rounded, as [rows, depth].
  static Tensor numbers_of(const ops::StoredMatrix& matrix) {
    const int64_t depth = matrix.depth();
    Tensor numbers(DType::kFloat32, {matrix.rows(), depth});
    matrix.read_floats(0, matrix.rows(), numbers.data<float>());
    if (matrix.bits == 0) return numbers;
    const ops::BlockRows rows = matrix.read_blocks(0, matrix.rows());
    for (int64_t i = 0; i < numbers.size(); ++i) {
      const int64_t at = i / depth * round_up(depth, 32) + i % depth;
      const int code = matrix.bits == 8 ? rows.codes[at] : rows.codes[at / 2] >> at % 2 * 4 & 15;
      const float rounded =
          static_cast<float>(code - (1 << (matrix.bits - 1))) * rows.scales[at / 32];
      EXPECT_NEAR(rounded, numbers.data<float>()[i], matrix.bits == 8 ? 0.001 : 0.03);
      numbers.data<float>()[i] = rounded;
    }
    return numbers;
  }

  /// Draws a matrix in two parts.
  ops::StoredMatrix draw(int64_t rows, int64_t depth, int bits) {
    const DType dtype =
        std::array{DType::kFloat32, DType::kFloat16, DType::kBFloat16}[random.between(0, 2)];
    ops::StoredMatrix matrix = {.is_transposed = random.flip(), .bits = bits};
    for (const int64_t part : {rows - rows / 3, rows / 3}) {
      const Shape shape = matrix.is_transposed ? Shape{depth, part} : Shape{part, depth};
      if (part > 0) matrix.tensors.push_back(random.tensor(shape, 0.1F).cast(dtype));
    }
    return matrix;
  }

  static ops::Projection in_graph(TestGraph& g, const ops::StoredMatrix& matrix,
                                  int64_t experts = 1) {
    ops::Projection p = {
        .is_transposed = matrix.is_transposed, .bits = matrix.bits, .experts = experts};
    for (const Tensor& tensor : matrix.tensors) p.tensors.push_back(g.b.constant(tensor));
    return p;
  }

  Tensor indices(const Shape& shape, int64_t count) {
    Tensor all(DType::kInt64, shape);
    for (int64_t& index : all.span<int64_t>()) index = random.between(0, count - 1);
    return all;
  }
};

TEST_P(StoredWeightKernels, ATableThatIsTiedToAProduct) {
  for (int i = 0; i < 18; ++i) {
    const int64_t rows = random.awkward(300);
    const ops::StoredMatrix matrix = draw(rows, i == 0 ? 1100 : random.awkward(100), i % 3 * 4);
    const Tensor tokens = indices({i % 2 == 0 ? 1 : random.awkward(20)}, rows);
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          if (dtype == DType::kFloat32) {
            const ops::Projection table = in_graph(g, matrix);
            return table.apply(table.look_up(g.input(tokens)));
          }
          const Expr table = g.b.constant(numbers_of(matrix).cast(dtype));
          return ops::gather(table, g.input(tokens)).with("MatMul", table.transpose({1, 0}));
        },
        1e-5);
    EXPECT_EQ(ops(), matrix.bits > 0 ? "PackedLookUp BlockLinear" : "PackedLookUp Linear");
  }
}

TEST_P(StoredWeightKernels, Experts) {
  for (int i = 0; i < 12; ++i) {
    const int64_t experts = random.between(1, 5);
    const int64_t rows = random.awkward(70);
    const int64_t depth = random.awkward(70);
    const ops::StoredMatrix matrix = draw(experts * rows, depth, i % 3 * 4);
    const Tensor choices = indices({random.pick({1, 5, 110}), 3}, experts);
    const Tensor x = random.tensor({choices.shape()[0], random.pick({1, 3}), depth});
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          const Expr input = fixed(g, x, dtype);
          if (dtype == DType::kFloat32)
            return in_graph(g, matrix, experts).apply(input, g.input(choices));
          const Expr all =
              g.b.constant(numbers_of(matrix).cast(dtype).reshaped({experts, rows, depth}));
          return ops::gather(all, g.input(choices))
              .with("MatMul", input.unsqueeze({3}))
              .squeeze({3});
        },
        1e-5);
  }
}

/// The first matrices have more rows than are packed again at once.
TEST_P(StoredWeightKernels, OnePackedMatrixServesBothPasses) {
  const auto packer = config(1).providers[0]->create_packer();
  for (int i = 0; i < 24; ++i) {
    const bool is_backward = i % 2 == 0;
    precision = i % 4 < 2 ? Precision::kFloat32 : Precision::kBFloat16;
    const int64_t rows = random.awkward(100) + (i < 4 ? 1100 : 0);
    const ops::StoredMatrix matrix = draw(rows, random.awkward(100), i % 3 * 4);
    Team team(2);
    const ops::StoredMatrix packed = packer->pack(matrix, team);
    const Tensor x = random.tensor({random.awkward(20), is_backward ? rows : matrix.depth()});
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          const Expr input = fixed(g, x, dtype);
          if (dtype == DType::kFloat32) {
            ops::Projection p = in_graph(g, packed);
            p.coding = packed.coding;
            return is_backward ? p.apply_backward(input, nullptr) : p.apply(input);
          }
          const Expr all = g.b.constant(numbers_of(matrix).cast(dtype));
          return input.with("MatMul", is_backward ? all : all.transpose({1, 0}));
        },
        precision == Precision::kBFloat16 && has_bf16() ? 2e-2 : 1e-5);
  }
}

/// The matrix is large enough for one row to read it as several streams.
TEST_P(StoredWeightKernels, ALoneRowHasTheBitsOfOneAmongOthers) {
  for (const int bits : {4, 8}) {
    const int64_t columns = 1050 + random.awkward(100);
    const ops::StoredMatrix matrix = draw(columns, 512, bits);
    const Tensor x = random.tensor({2, 512});
    const Tensor bias = random.tensor({columns});
    const Tensor residual = random.tensor({2, columns});
    const auto run = [&](int64_t rows) {
      TestGraph g;
      ops::Projection p = in_graph(g, matrix);
      p.rounds_input = true;
      const auto first = [&](const Tensor& all) {
        return fixed(g, all.part(0, {rows, all.shape()[1]}), DType::kFloat32);
      };
      g.output(p.apply(first(x)) + g.b.constant(bias) + first(residual));
      return g.run(config(1))[0].part(0, {columns});
    };
    EXPECT_TRUE(run(1) == run(2));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, StoredWeightKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
