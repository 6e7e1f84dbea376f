#include <algorithm>

#include "providers/gpu/cuda/routines.h"

namespace onward::gpu::cuda {
namespace {

/// What NVIDIA recommends for Hopper. Most algorithms take none of it.
constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;

BlasType type_of(DType dtype) {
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
                         type_of(p.dtype), columns, rows, columns);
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

}  // namespace

// The transpose of A times B is that of B times that of A. So our B is cuBLAS's first operand.
std::optional<Routine> prepare_product(const Context& context, Handle cublas, const Product& p) {
  if (std::max({p.batch, p.m, p.n, p.k}) > INT32_MAX) return std::nullopt;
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
  const BlasStatus status =
      api.cublasLtMatmulAlgoGetHeuristic(cublas, operation.get(), b.get(), a.get(), y.get(),
                                         y.get(), preference(api).get(), 1, &choice, &count);
  if (status != BlasStatus::kSuccess || count == 0 || choice.status != BlasStatus::kSuccess)
    return std::nullopt;
  const auto run = [=, dtype = p.dtype](Queue& queue, Address first, Address second, Address result,
                                        Address scratch) {
    const Current running(context);
    ONWARD_CUDA_CALL(context.api, cublasLtMatmul, cublas, operation.get(), factor(dtype, 1),
                     data_of(second), b.get(), data_of(first), a.get(), factor(dtype, 0),
                     data_of(result), y.get(), data_of(result), y.get(), &choice.algorithm,
                     workspace_in(scratch, choice.workspace_bytes), choice.workspace_bytes,
                     static_cast<CudaQueue&>(queue).stream());
  };
  return Routine{with_room_to_align(choice.workspace_bytes), run};
}

}  // namespace onward::gpu::cuda
