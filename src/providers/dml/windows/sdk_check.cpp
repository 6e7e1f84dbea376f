// Holds our declarations against the Windows SDK's, where the build has its header. It has no code.

#include "providers/dml/windows/interfaces.h"

#if __has_include(<DirectML.h>)
#ifndef _Maybenull_
#define _Maybenull_
#endif
#define DML_TARGET_VERSION_USE_LATEST
#include <DirectML.h>
#endif

// An SDK from before Windows 11 22H2 lacks some of what is declared.
#if defined(DML_TARGET_VERSION) && DML_TARGET_VERSION >= 0x5000
#include <cstddef>

namespace onward::dml {

// clang-format off
#define SAME_NUMBER(ours, theirs) static_assert(static_cast<int64_t>(ours) == static_cast<int64_t>(theirs));
#define SAME(field) \
  static_assert(offsetof(Ours, field) == offsetof(Theirs, field) && sizeof(Ours::field) == sizeof(Theirs::field));
#define SAME_STRUCT(Own, Microsofts, checks) \
  namespace check_##Own { \
  using Ours = Own; \
  using Theirs = Microsofts; \
  static_assert(sizeof(Ours) == sizeof(Theirs)); \
  checks \
  }

#define SAME_TYPED(Type, field) SAME(field)
#define LAYOUT_CHECK(Name, FIELDS) \
  template <class Theirs, class Ours = Name> \
  constexpr bool is_laid_out_as(const Name*) { FIELDS(SAME_TYPED) return sizeof(Ours) == sizeof(Theirs); }
ONWARD_DML_LAYOUTS(LAYOUT_CHECK)

#define SAME_OPERATOR(name, number, theirs, Layout) \
  SAME_NUMBER(OperatorType::name, DML_OPERATOR_##theirs) \
  static_assert(is_laid_out_as<DML_##theirs##_OPERATOR_DESC>(static_cast<const Layout*>(nullptr)));
ONWARD_DML_OPERATORS(SAME_OPERATOR)

SAME_STRUCT(BufferTensorDesc, DML_BUFFER_TENSOR_DESC, SAME(DataType) SAME(Flags) SAME(DimensionCount) SAME(Sizes) SAME(Strides) SAME(TotalTensorSizeInBytes) SAME(GuaranteedBaseOffsetAlignment))
SAME_STRUCT(TensorDesc, DML_TENSOR_DESC, SAME(Type) SAME(Desc))
SAME_STRUCT(OperatorDesc, DML_OPERATOR_DESC, SAME(Type) SAME(Desc))
SAME_STRUCT(ScaleBias, DML_SCALE_BIAS, SAME(Scale) SAME(Bias))
SAME_STRUCT(BindingDesc, DML_BINDING_DESC, SAME(Type) SAME(Desc))
SAME_STRUCT(BufferBinding, DML_BUFFER_BINDING, SAME(Buffer) SAME(Offset) SAME(SizeInBytes))
SAME_STRUCT(BufferArrayBinding, DML_BUFFER_ARRAY_BINDING, SAME(BindingCount) SAME(Bindings))
SAME_STRUCT(BindingProperties, DML_BINDING_PROPERTIES, SAME(RequiredDescriptorCount) SAME(TemporaryResourceSize) SAME(PersistentResourceSize))
SAME_STRUCT(BindingTableDesc, DML_BINDING_TABLE_DESC, SAME(Dispatchable) SAME(CPUDescriptorHandle) SAME(GPUDescriptorHandle) SAME(SizeInDescriptors))
SAME_STRUCT(FeatureLevelsQuery, DML_FEATURE_QUERY_FEATURE_LEVELS, SAME(RequestedFeatureLevelCount) SAME(RequestedFeatureLevels))
static_assert(sizeof(Scalar) == sizeof(DML_SCALAR_UNION) && alignof(Scalar) == alignof(DML_SCALAR_UNION));
static_assert(sizeof(FeatureLevel) == sizeof(DML_FEATURE_DATA_FEATURE_LEVELS));
static_assert(sizeof(DataType) == sizeof(DML_FEATURE_QUERY_TENSOR_DATA_TYPE_SUPPORT));
static_assert(sizeof(Bool) == sizeof(DML_FEATURE_DATA_TENSOR_DATA_TYPE_SUPPORT));

SAME_NUMBER(kMostDimensions, DML_TENSOR_DIMENSION_COUNT_MAX1)
SAME_NUMBER(kTensorAlignment, DML_MINIMUM_BUFFER_TENSOR_ALIGNMENT)
SAME_NUMBER(0, DML_CREATE_DEVICE_FLAG_NONE)
SAME_NUMBER(FeatureLevel::k1, DML_FEATURE_LEVEL_1_0)
SAME_NUMBER(FeatureLevel::k2, DML_FEATURE_LEVEL_2_0)
SAME_NUMBER(FeatureLevel::k3, DML_FEATURE_LEVEL_3_0)
SAME_NUMBER(FeatureLevel::k4, DML_FEATURE_LEVEL_4_0)
SAME_NUMBER(FeatureLevel::k5, DML_FEATURE_LEVEL_5_0)
SAME_NUMBER(DataType::kUnknown, DML_TENSOR_DATA_TYPE_UNKNOWN)
SAME_NUMBER(DataType::kFloat32, DML_TENSOR_DATA_TYPE_FLOAT32)
SAME_NUMBER(DataType::kFloat16, DML_TENSOR_DATA_TYPE_FLOAT16)
SAME_NUMBER(DataType::kUInt32, DML_TENSOR_DATA_TYPE_UINT32)
SAME_NUMBER(DataType::kUInt16, DML_TENSOR_DATA_TYPE_UINT16)
SAME_NUMBER(DataType::kUInt8, DML_TENSOR_DATA_TYPE_UINT8)
SAME_NUMBER(DataType::kInt32, DML_TENSOR_DATA_TYPE_INT32)
SAME_NUMBER(DataType::kInt16, DML_TENSOR_DATA_TYPE_INT16)
SAME_NUMBER(DataType::kInt8, DML_TENSOR_DATA_TYPE_INT8)
SAME_NUMBER(DataType::kFloat64, DML_TENSOR_DATA_TYPE_FLOAT64)
SAME_NUMBER(DataType::kUInt64, DML_TENSOR_DATA_TYPE_UINT64)
SAME_NUMBER(DataType::kInt64, DML_TENSOR_DATA_TYPE_INT64)
SAME_NUMBER(TensorFlags::kNone, DML_TENSOR_FLAG_NONE)
SAME_NUMBER(TensorFlags::kOwnedByDml, DML_TENSOR_FLAG_OWNED_BY_DML)
SAME_NUMBER(TensorType::kBuffer, DML_TENSOR_TYPE_BUFFER)
SAME_NUMBER(AxisDirection::kIncreasing, DML_AXIS_DIRECTION_INCREASING)
SAME_NUMBER(AxisDirection::kDecreasing, DML_AXIS_DIRECTION_DECREASING)
SAME_NUMBER(ConvolutionDirection::kForward, DML_CONVOLUTION_DIRECTION_FORWARD)
SAME_NUMBER(ConvolutionMode::kCrossCorrelation, DML_CONVOLUTION_MODE_CROSS_CORRELATION)
SAME_NUMBER(InfinityMode::kEither, DML_IS_INFINITY_MODE_EITHER)
SAME_NUMBER(InfinityMode::kPositive, DML_IS_INFINITY_MODE_POSITIVE)
SAME_NUMBER(InfinityMode::kNegative, DML_IS_INFINITY_MODE_NEGATIVE)
SAME_NUMBER(MatrixTransform::kNone, DML_MATRIX_TRANSFORM_NONE)
SAME_NUMBER(MatrixTransform::kTranspose, DML_MATRIX_TRANSFORM_TRANSPOSE)
SAME_NUMBER(PaddingMode::kConstant, DML_PADDING_MODE_CONSTANT)
SAME_NUMBER(PaddingMode::kEdge, DML_PADDING_MODE_EDGE)
SAME_NUMBER(PaddingMode::kReflection, DML_PADDING_MODE_REFLECTION)
SAME_NUMBER(ReduceFunction::kAverage, DML_REDUCE_FUNCTION_AVERAGE)
SAME_NUMBER(ReduceFunction::kMax, DML_REDUCE_FUNCTION_MAX)
SAME_NUMBER(ReduceFunction::kMin, DML_REDUCE_FUNCTION_MIN)
SAME_NUMBER(ReduceFunction::kMultiply, DML_REDUCE_FUNCTION_MULTIPLY)
SAME_NUMBER(ReduceFunction::kSum, DML_REDUCE_FUNCTION_SUM)
SAME_NUMBER(ReduceFunction::kSumSquare, DML_REDUCE_FUNCTION_SUM_SQUARE)
SAME_NUMBER(RoundingMode::kHalvesToEven, DML_ROUNDING_MODE_HALVES_TO_NEAREST_EVEN)
SAME_NUMBER(BindingType::kNone, DML_BINDING_TYPE_NONE)
SAME_NUMBER(BindingType::kBuffer, DML_BINDING_TYPE_BUFFER)
SAME_NUMBER(BindingType::kBufferArray, DML_BINDING_TYPE_BUFFER_ARRAY)
SAME_NUMBER(ExecutionFlags::kNone, DML_EXECUTION_FLAG_NONE)
SAME_NUMBER(ExecutionFlags::kDisableMetacommands, DML_EXECUTION_FLAG_DISABLE_META_COMMANDS)
SAME_NUMBER(Feature::kDataTypeSupport, DML_FEATURE_TENSOR_DATA_TYPE_SUPPORT)
SAME_NUMBER(Feature::kFeatureLevels, DML_FEATURE_FEATURE_LEVELS)
// clang-format on

}  // namespace onward::dml
#endif
