// D = epilogue(op(A) op(B)), with column-major matrices.

#include <cmath>
#include <cstring>
#include <numbers>

#include "world.h"

namespace onward::gpu::cuda::fake {
namespace {

using enum BlasStatus;

constexpr size_t kWorkspace = 1000;
/// Like some real ones, its algorithm lays the batch along the grid's third axis.
constexpr int32_t kMaxGridDepth = 65'535;
constexpr auto kNotSupported = static_cast<BlasStatus>(15);

struct Operation {
  BlasCompute compute;
  BlasType scale;
  int32_t transposes[2] = {};
  uint32_t epilogue = kNoEpilogue;
  const void* bias = nullptr;
};

struct Layout {
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t pitch;
  int32_t batch = 1;
  int64_t stride = 0;

  size_t bytes() const {
    return ((batch - 1) * stride + (columns - 1) * pitch + rows) * size_of(dtype);
  }
  int64_t at(int64_t entry, int64_t row, int64_t column, bool is_transposed) const {
    return entry * stride + (is_transposed ? row * pitch + column : column * pitch + row);
  }
};

struct Wishes {
  uint64_t workspace = 0;
  uint32_t reductions = 7;
  uint32_t alignments[4] = {256, 256, 256, 256};
};

template <class T>
BlasStatus assign(T& field, const void* value, size_t bytes) {
  expect(bytes == sizeof field, "an attribute has the wrong size");
  std::memcpy(&field, value, bytes);
  return kSuccess;
}

void check_problem(Handle handle, const Operation& op, const Layout& a, const Layout& b,
                   const Layout& d) {
  expect(handle == &world().current(), "a cuBLASLt handle is another context's");
  expect((op.transposes[0] != 0 ? a.columns : a.rows) == d.rows &&
             (op.transposes[1] != 0 ? b.rows : b.columns) == d.columns &&
             (op.transposes[0] != 0 ? a.rows : a.columns) ==
                 (op.transposes[1] != 0 ? b.columns : b.rows) &&
             a.batch == d.batch && b.batch == d.batch,
         "the matrices do not fit");
  static const std::set<std::tuple<BlasCompute, BlasType, DType, DType>> listed = {
      {BlasCompute::kFloat32, BlasType::kFloat32, DType::kFloat16, DType::kFloat16},
      {BlasCompute::kFloat32, BlasType::kFloat32, DType::kBFloat16, DType::kBFloat16},
      {BlasCompute::kFloat32, BlasType::kFloat32, DType::kFloat32, DType::kFloat32},
      {BlasCompute::kTf32, BlasType::kFloat32, DType::kFloat32, DType::kFloat32},
      {BlasCompute::kBFloat16, BlasType::kFloat32, DType::kFloat32, DType::kFloat32},
      {BlasCompute::kFloat64, BlasType::kFloat64, DType::kFloat64, DType::kFloat64},
      {BlasCompute::kInt32, BlasType::kInt32, DType::kInt8, DType::kInt32}};
  expect(a.dtype == b.dtype && listed.contains({op.compute, op.scale, a.dtype, d.dtype}),
         "cuBLASLt does not list these types");
  expect(a.dtype != DType::kBFloat16 || world().current().capability >= 80,
         "this GPU lacks bfloat16");
  expect(std::set<uint32_t>{1, 2, 4, 6, 32, 36}.contains(op.epilogue),
         "the double lacks that epilogue");
  expect(((op.epilogue & kBiasEpilogue) != 0) == (op.bias != nullptr),
         "a bias and its epilogue go together");
  if (a.dtype != DType::kInt8) return;
  expect(op.transposes[0] != 0 && op.transposes[1] == 0, "in int8, A must be transposed and B not");
  expect(a.pitch % 4 == 0 && b.pitch % 4 == 0 && d.rows % 4 == 0 && a.rows % 4 == 0,
         "in int8, m, k and the leading dimensions must be multiples of 4");
  expect(op.epilogue == kNoEpilogue, "a result in int32 has no epilogue");
}

double finished(const Operation& op, double sum) {
  if ((op.epilogue & kReluEpilogue) != 0) return std::fmax(sum, 0);
  if ((op.epilogue & kGeluEpilogue) == 0) return sum;
  return sum / 2 *
         (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (sum + 0.044715 * sum * sum * sum)));
}

Work multiply(const Operation& op, const Layout& a, const void* first, const Layout& b,
              const void* second, const Layout& d, void* result) {
  Work work;
  const std::byte* bias =
      op.bias != nullptr ? work.use(op.bias, d.rows * size_of(d.dtype)) : nullptr;
  work.run = [=, from = work.use(first, a.bytes()), by = work.use(second, b.bytes()),
              y = work.use(result, d.bytes())] {
    const int bits = op.compute == BlasCompute::kTf32       ? 10
                     : op.compute == BlasCompute::kBFloat16 ? 7
                                                            : 52;
    const std::vector<double> x = load_all(a.dtype, from, a.bytes(), bits);
    const std::vector<double> w = load_all(b.dtype, by, b.bytes(), bits);
    for (int64_t i = 0; i < d.batch * d.rows * d.columns; ++i) {
      const int64_t entry = i / d.rows / d.columns;
      const int64_t row = i % d.rows;
      const int64_t column = i / d.rows % d.columns;
      double sum = bias != nullptr ? load(d.dtype, bias, row) : 0;
      for (int64_t k = 0; k < (op.transposes[0] != 0 ? a.rows : a.columns); ++k)
        sum += x[a.at(entry, row, k, op.transposes[0] != 0)] *
               w[b.at(entry, k, column, op.transposes[1] != 0)];
      store(d.dtype, y, d.at(entry, row, column, false), finished(op, sum));
    }
  };
  return work;
}

}  // namespace

EXPORT BlasStatus cublasLtCreate(Handle* handle) {
  CALL(BlasStatus);
  *handle = &world().current();
  return kSuccess;
}

EXPORT const char* cublasLtGetStatusName(BlasStatus status) {
  return status == kNotSupported ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_EXECUTION_FAILED";
}

EXPORT BlasStatus cublasLtMatmulDescCreate(Handle* operation, BlasCompute compute, BlasType scale) {
  CALL(BlasStatus);
  *operation = make_object(Operation{compute, scale});
  return kSuccess;
}

EXPORT BlasStatus cublasLtMatmulDescSetAttribute(Handle operation, ProductSetting setting,
                                                 const void* value, size_t bytes) {
  auto& own = as<Operation>(operation);
  if (setting == ProductSetting::kEpilogue) return assign(own.epilogue, value, bytes);
  if (setting == ProductSetting::kBias) return assign(own.bias, value, bytes);
  return assign(own.transposes[setting == ProductSetting::kTransposeA ? 0 : 1], value, bytes);
}

EXPORT BlasStatus cublasLtMatrixLayoutCreate(Handle* layout, BlasType type, uint64_t rows,
                                             uint64_t columns, int64_t pitch) {
  CALL(BlasStatus);
  static const std::map<BlasType, DType> types = {
      {BlasType::kFloat32, DType::kFloat32}, {BlasType::kFloat64, DType::kFloat64},
      {BlasType::kFloat16, DType::kFloat16}, {BlasType::kInt8, DType::kInt8},
      {BlasType::kInt32, DType::kInt32},     {BlasType::kBFloat16, DType::kBFloat16}};
  expect(rows > 0 && columns > 0 && pitch >= static_cast<int64_t>(rows), "a layout is impossible");
  *layout = make_object(
      Layout{types.at(type), static_cast<int64_t>(rows), static_cast<int64_t>(columns), pitch});
  return kSuccess;
}

EXPORT BlasStatus cublasLtMatrixLayoutSetAttribute(Handle layout, LayoutSetting setting,
                                                   const void* value, size_t bytes) {
  return setting == LayoutSetting::kBatchCount ? assign(as<Layout>(layout).batch, value, bytes)
                                               : assign(as<Layout>(layout).stride, value, bytes);
}

EXPORT BlasStatus cublasLtMatmulPreferenceCreate(Handle* wishes) {
  CALL(BlasStatus);
  *wishes = make_object(Wishes());
  return kSuccess;
}

EXPORT BlasStatus cublasLtMatmulPreferenceSetAttribute(Handle wishes, Preference setting,
                                                       const void* value, size_t bytes) {
  auto& own = as<Wishes>(wishes);
  if (setting == Preference::kMaxWorkspace) return assign(own.workspace, value, bytes);
  if (setting == Preference::kReductions) return assign(own.reductions, value, bytes);
  return assign(
      own.alignments[static_cast<int>(setting) - static_cast<int>(Preference::kAlignmentA)], value,
      bytes);
}

EXPORT BlasStatus cublasLtMatmulDescDestroy(Handle handle) {
  return destroy_object<Operation, BlasStatus>(handle);
}
EXPORT BlasStatus cublasLtMatrixLayoutDestroy(Handle handle) {
  return destroy_object<Layout, BlasStatus>(handle);
}
EXPORT BlasStatus cublasLtMatmulPreferenceDestroy(Handle handle) {
  return destroy_object<Wishes, BlasStatus>(handle);
}

/// The algorithm takes all the alignment that it is promised.
EXPORT BlasStatus cublasLtMatmulAlgoGetHeuristic(Handle handle, Handle operation, Handle a,
                                                 Handle b, Handle, Handle d, Handle wishes, int,
                                                 BlasChoice* choices, int* count) {
  CALL(BlasStatus);
  check_problem(handle, as<Operation>(operation), as<Layout>(a), as<Layout>(b), as<Layout>(d));
  const auto& own = as<Wishes>(wishes);
  *count = own.workspace >= kWorkspace ? 1 : 0;
  *choices = {{{own.alignments[0], own.alignments[1], own.alignments[3]}}, kWorkspace, kSuccess};
  return kSuccess;
}

EXPORT BlasStatus cublasLtMatmul(Handle handle, Handle operation, const void* alpha,
                                 const void* first, Handle first_layout, const void* second,
                                 Handle second_layout, const void* beta, const void*, Handle,
                                 void* result, Handle result_layout, const BlasAlgorithm* algorithm,
                                 void* workspace, size_t workspace_bytes, Handle stream) {
  CALL(BlasStatus);
  const auto op = as<Operation>(operation);
  const auto a = as<Layout>(first_layout);
  const auto b = as<Layout>(second_layout);
  const auto d = as<Layout>(result_layout);
  check_problem(handle, op, a, b, d);
  expect_one_and_zero(size_of(d.dtype) == 2 ? DType::kFloat32 : d.dtype, alpha, beta);
  if (d.batch > kMaxGridDepth) return kNotSupported;
  const uint64_t* alignment = algorithm->data;
  for (const void* matrix : {first, second, static_cast<const void*>(result)})
    expect(reinterpret_cast<uintptr_t>(matrix) % *alignment++ == 0,
           "a matrix is not aligned as promised");

  world().stream(stream).submit([=] {
    Work work = multiply(op, a, first, b, second, d, result);
    use_workspace(work, workspace, workspace_bytes, kWorkspace);
    return work;
  });
  return kSuccess;
}

}  // namespace onward::gpu::cuda::fake
