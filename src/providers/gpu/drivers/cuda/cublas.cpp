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

/// Makes a descriptor, which is destroyed with its last copy. `create` takes a pointer to the
/// handle, and then the rest of the arguments.
template <class Create, class... Args>
std::shared_ptr<void> describe(const Api& api, BlasStatus (*destroy)(Handle), Create create,
                               Args... arguments) {
  Handle handle = nullptr;
  api.check(create(&handle, arguments...), "making a descriptor");
  return {handle, destroy};
}

BlasType blas_type(DType dtype) {
  if (dtype == DType::kInt8) return BlasType::kInt8;
  if (dtype == DType::kInt32) return BlasType::kInt32;
  if (dtype == DType::kFloat16) return BlasType::kFloat16;
  if (dtype == DType::kBFloat16) return BlasType::kBFloat16;
  return dtype == DType::kFloat64 ? BlasType::kFloat64 : BlasType::kFloat32;
}

DType result_type(const Product& p) { return p.dtype == DType::kInt8 ? DType::kInt32 : p.dtype; }
DType factor_type(const Product& p) {
  return size_of(p.dtype) == 2 ? DType::kFloat32 : result_type(p);
}

/// Returns the factor 1 or 0, in the type that the product takes.
const void* factor(const Product& p, int number) {
  static constexpr int32_t kIntegers[] = {0, 1};
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  if (p.dtype == DType::kInt8) return &kIntegers[number];
  return p.dtype == DType::kFloat64 ? static_cast<const void*>(&kDoubles[number])
                                    : &kFloats[number];
}

BlasCompute compute_of(const Product& p) {
  if (p.dtype == DType::kInt8) return BlasCompute::kInt32;
  if (p.dtype == DType::kFloat64) return BlasCompute::kFloat64;
  if (p.dtype != DType::kFloat32 || p.rounding == Rounding::kNone) return BlasCompute::kFloat32;
  return p.rounding == Rounding::kTf32 ? BlasCompute::kTf32 : BlasCompute::kBFloat16;
}

uint32_t epilogue_bits(const Epilogue& epilogue) {
  const uint32_t bits = (epilogue.has_bias ? kBiasEpilogue : 0) |
                        (epilogue.activation == Activation::kRelu ? kReluEpilogue : 0) |
                        (epilogue.activation == Activation::kTanhGelu ? kGeluEpilogue : 0);
  return bits != 0 ? bits : kNoEpilogue;
}

// The transpose of A times B is that of B times that of A. So our B is cuBLAS's first operand.
std::shared_ptr<void> operation_of(const Api& api, const Product& p, const void* bias) {
  auto operation = describe(api, api.cublasLtMatmulDescDestroy, api.cublasLtMatmulDescCreate,
                            compute_of(p), blas_type(factor_type(p)));
  const auto set = [&](ProductSetting setting, auto value) {
    ONWARD_CUDA_CALL(api, cublasLtMatmulDescSetAttribute, operation.get(), setting, &value,
                     sizeof value);
  };
  set(ProductSetting::kTransposeA, int32_t{p.b.is_transposed ? 1 : 0});
  set(ProductSetting::kTransposeB, int32_t{p.a.is_transposed ? 1 : 0});
  set(ProductSetting::kEpilogue, epilogue_bits(p.epilogue));
  if (p.epilogue.has_bias) set(ProductSetting::kBias, bias);
  return operation;
}

/// cuBLAS's matrices are column-major, so it sees the transpose of ours.
std::shared_ptr<void> layout_of(const Api& api, DType dtype, int64_t batch, int64_t rows,
                                int64_t columns, const Product::Operand& operand) {
  if (operand.is_transposed) std::swap(rows, columns);
  auto layout = describe(api, api.cublasLtMatrixLayoutDestroy, api.cublasLtMatrixLayoutCreate,
                         blas_type(dtype), columns, rows, columns);
  if (batch == 1) return layout;
  const auto set = [&](LayoutSetting setting, auto value) {
    ONWARD_CUDA_CALL(api, cublasLtMatrixLayoutSetAttribute, layout.get(), setting, &value,
                     sizeof value);
  };
  set(LayoutSetting::kBatchCount, static_cast<int32_t>(batch));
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

Offer prepare_in_one_call(const Context& context, Handle cublas, const Product& p) {
  const Api& api = context.api;
  // The choice of an algorithm looks only at how the bias is aligned.
  const auto operation = operation_of(api, p, data_of({nullptr, Device::kAlignment}));
  const auto a = layout_of(api, p.dtype, p.batch, p.m, p.k, p.a);
  const auto b = layout_of(api, p.dtype, p.batch, p.k, p.n, p.b);
  const auto y = layout_of(api, result_type(p), p.batch, p.m, p.n, {false, p.m * p.n});

  BlasChoice choice = {};
  int count = 0;
  BlasStatus status =
      api.cublasLtMatmulAlgoGetHeuristic(cublas, operation.get(), b.get(), a.get(), y.get(),
                                         y.get(), preference(api).get(), 1, &choice, &count);
  if (status == BlasStatus::kSuccess) status = choice.status;
  if (status != BlasStatus::kSuccess)
    return Refusal{text("cuBLASLt answers {}", api.cublasLtGetStatusName(status)), true};
  if (count == 0) return Refusal{"cuBLASLt offers no algorithm", true};
  const auto run = [=](Queue& queue, std::span<const Address> at, Address scratch) {
    const Current running(context);
    // The bias is part of the descriptor, which other runs must not see change.
    const auto own =
        p.epilogue.has_bias ? operation_of(context.api, p, data_of(at[kBias])) : operation;
    ONWARD_CUDA_CALL(context.api, cublasLtMatmul, cublas, own.get(), factor(p, 1),
                     data_of(at[kRight]), b.get(), data_of(at[kLeft]), a.get(), factor(p, 0),
                     data_of(at[kResult]), y.get(), data_of(at[kResult]), y.get(),
                     &choice.algorithm, workspace_in(scratch, choice.workspace_bytes),
                     choice.workspace_bytes, static_cast<CudaQueue&>(queue).stream());
  };
  return Routine{"cuBLASLt", with_room_to_align(choice.workspace_bytes), run};
}

}  // namespace

Offer prepare_product(const Context& context, Handle cublas, const Product& p) {
  if (std::max({p.m, p.n, p.k}) > INT32_MAX) return Refusal{"cuBLASLt counts sizes in 32 bits"};
  // It could add a residual, but on an H100 that was no faster than adding it in the next norm.
  if (p.epilogue.has_residual || (p.dtype == DType::kFloat64 && !p.epilogue.is_empty()))
    return Refusal{"cuBLASLt lacks this epilogue"};
  if (p.dtype == DType::kInt8 &&
      (p.a.is_transposed || !p.b.is_transposed || p.k % 4 != 0 || p.n % 4 != 0))
    return Refusal{
        "in int8, cuBLASLt needs both operands along k, and k and n to be multiples of 4"};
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
  const auto run = [=](Queue& queue, std::span<const Address> operands, Address scratch) {
    std::vector<Address> at(operands.begin(), operands.end());
    for (int64_t first = 0; first < p.batch; first += kMaxBatch) {
      parts[first < leading ? 0 : 1].run(queue, at, scratch);
      at[kLeft].offset += kMaxBatch * p.a.batch_stride * size_of(p.dtype);
      at[kRight].offset += kMaxBatch * p.b.batch_stride * size_of(p.dtype);
      at[kResult].offset += kMaxBatch * p.m * p.n * size_of(result_type(p));
    }
  };
  return Routine{parts[0].library, std::max(parts[0].scratch_bytes, parts[1].scratch_bytes), run};
}

}  // namespace onward::gpu::cuda
