#include <algorithm>

#include "providers/gpu/drivers/cuda/routines.h"

namespace onward::gpu::cuda {
namespace {

/// NVIDIA recommends this much for Hopper. Most algorithms take none of it.
constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;
/// Many of cuBLASLt's kernels lay the batch along an axis of the grid, which ends at 65,535. A
/// multiple of 64 keeps each part of a longer batch as aligned as the first.
constexpr int64_t kMaxBatch = 65'472;
static_assert(kMaxBatch % Device::kAlignment == 0);

BlasType blas_type(DType dtype) {
  if (dtype == DType::kFloat16) return BlasType::kFloat16;
  if (dtype == DType::kBFloat16) return BlasType::kBFloat16;
  return dtype == DType::kFloat64 ? BlasType::kFloat64 : BlasType::kFloat32;
}

BlasCompute compute_of(const Product& p) {
  if (p.dtype == DType::kFloat64) return BlasCompute::kFloat64;
  if (p.dtype != DType::kFloat32 || p.rounding == Rounding::kNone) return BlasCompute::kFloat32;
  return p.rounding == Rounding::kTf32 ? BlasCompute::kTf32 : BlasCompute::kBFloat16;
}

/// cuBLAS's matrices are column-major, so it sees the transpose of ours.
std::shared_ptr<void> layout_of(const Api& api, const Product& p, int64_t rows, int64_t columns,
                                const Product::Operand& operand) {
  if (operand.is_transposed) std::swap(rows, columns);
  auto layout = describe(api, api.cublasLtMatrixLayoutDestroy, api.cublasLtMatrixLayoutCreate,
                         blas_type(p.dtype), columns, rows, columns);
  if (p.batch == 1) return layout;
  const auto set = [&](LayoutSetting setting, auto value) {
    ONWARD_CUDA_CALL(api, cublasLtMatrixLayoutSetAttribute, layout.get(), setting, &value,
                     sizeof value);
  };
  set(LayoutSetting::kBatchCount, static_cast<int32_t>(p.batch));
  set(LayoutSetting::kBatchStride, int64_t{operand.batch_stride});
  return layout;
}

std::shared_ptr<void> preference(const Api& api) {
  auto wanted =
      describe(api, api.cublasLtMatmulPreferenceDestroy, api.cublasLtMatmulPreferenceCreate);
  const auto set = [&](Preference setting, auto value) {
    ONWARD_CUDA_CALL(api, cublasLtMatmulPreferenceSetAttribute, wanted.get(), setting, &value,
                     sizeof value);
  };
  using enum Preference;
  set(kMaxWorkspace, kWorkspaceBytes);
  set(kReductions, kReduceInComputeType);
  for (const Preference matrix : {kAlignmentA, kAlignmentB, kAlignmentC, kAlignmentD})
    set(matrix, uint32_t{Device::kAlignment});
  return wanted;
}

// The transpose of A times B is that of B times that of A. So our B is cuBLAS's first operand.
Offer prepare_in_one_call(const Context& context, Handle cublas, const Product& p) {
  const Api& api = context.api;
  const Current current(context);
  const auto operation =
      describe(api, api.cublasLtMatmulDescDestroy, api.cublasLtMatmulDescCreate, compute_of(p),
               p.dtype == DType::kFloat64 ? BlasType::kFloat64 : BlasType::kFloat32);
  for (const auto& [setting, operand] :
       {std::pair{ProductSetting::kTransposeA, p.b}, {ProductSetting::kTransposeB, p.a}}) {
    const int32_t form = operand.is_transposed ? 1 : 0;
    ONWARD_CUDA_CALL(api, cublasLtMatmulDescSetAttribute, operation.get(), setting, &form,
                     sizeof form);
  }
  const auto a = layout_of(api, p, p.m, p.k, p.a);
  const auto b = layout_of(api, p, p.k, p.n, p.b);
  const auto y = layout_of(api, p, p.m, p.n, {false, p.m * p.n});

  BlasChoice choice = {};
  int count = 0;
  BlasStatus status =
      api.cublasLtMatmulAlgoGetHeuristic(cublas, operation.get(), b.get(), a.get(), y.get(),
                                         y.get(), preference(api).get(), 1, &choice, &count);
  if (status == BlasStatus::kSuccess) status = choice.status;
  if (status != BlasStatus::kSuccess)
    return Refusal{text("cuBLASLt answers {}", api.cublasLtGetStatusName(status)), true};
  if (count == 0) return Refusal{"cuBLASLt offers no algorithm", true};
  const auto run = [=, dtype = p.dtype](Queue& queue, Address first, Address second, Address result,
                                        Address scratch) {
    const Current running(context);
    ONWARD_CUDA_CALL(context.api, cublasLtMatmul, cublas, operation.get(), factor(dtype, 1),
                     data_of(second), b.get(), data_of(first), a.get(), factor(dtype, 0),
                     data_of(result), y.get(), data_of(result), y.get(), &choice.algorithm,
                     workspace_in(scratch, choice.workspace_bytes), choice.workspace_bytes,
                     static_cast<CudaQueue&>(queue).stream());
  };
  return Routine{"cuBLASLt", with_room_to_align(choice.workspace_bytes), run};
}

}  // namespace

Offer prepare_product(const Context& context, Handle cublas, const Product& p) {
  if (std::max({p.m, p.n, p.k}) > INT32_MAX) return Refusal{"cuBLASLt counts sizes in 32 bits"};
  if (p.batch <= kMaxBatch) return prepare_in_one_call(context, cublas, p);
  // All parts but the last are full, and share a routine.
  const int64_t leading = (p.batch - 1) / kMaxBatch * kMaxBatch;
  std::vector<Routine> parts;
  for (const int64_t batch : {kMaxBatch, p.batch - leading}) {
    Product part = p;
    part.batch = batch;
    Offer offer = prepare_in_one_call(context, cublas, part);
    if (std::holds_alternative<Refusal>(offer)) return offer;
    parts.push_back(std::get<Routine>(std::move(offer)));
  }
  const auto run = [=](Queue& queue, Address a, Address b, Address y, Address scratch) {
    for (int64_t first = 0; first < p.batch; first += kMaxBatch) {
      const size_t step = first * size_of(p.dtype);
      parts[first < leading ? 0 : 1].run(queue, a + step * p.a.batch_stride,
                                         b + step * p.b.batch_stride, y + step * p.m * p.n,
                                         scratch);
    }
  };
  return Routine{parts[0].library, std::max(parts[0].scratch_bytes, parts[1].scratch_bytes), run};
}

}  // namespace onward::gpu::cuda
