// The descriptions of DirectML's operators that are used, after Microsoft's reference. Fields have
// their names from there. windows/sdk_check.cpp holds them against the SDK's header.
#pragma once

#include <cstdint>

namespace onward::dml {

using Bool = int32_t;

enum class FeatureLevel : int32_t {
  k1 = 0x1000,
  k2 = 0x2000,
  k3 = 0x3000,
  k4 = 0x4000,
  k5 = 0x5000
};

enum class DataType : int32_t {
  kUnknown,
  kFloat32,
  kFloat16,
  kUInt32,
  kUInt16,
  kUInt8,
  kInt32,
  kInt16,
  kInt8,
  kFloat64,
  kUInt64,
  kInt64,
};
enum class TensorFlags : int32_t { kNone, kOwnedByDml };
enum class TensorType : int32_t { kBuffer = 1 };
enum class AxisDirection : int32_t { kIncreasing, kDecreasing };
enum class ConvolutionDirection : int32_t { kForward };
enum class ConvolutionMode : int32_t { kCrossCorrelation = 1 };
enum class InfinityMode : int32_t { kEither, kPositive, kNegative };
enum class MatrixTransform : int32_t { kNone, kTranspose };
enum class PaddingMode : int32_t { kConstant, kEdge, kReflection };
enum class ReduceFunction : int32_t { kAverage = 2, kMax = 7, kMin, kMultiply, kSum, kSumSquare };
enum class RoundingMode : int32_t { kHalvesToEven };

constexpr uint32_t kMostDimensions = 8;
/// A tensor's offset in its resource must be a multiple of this.
constexpr uint32_t kTensorAlignment = 16;

struct BufferTensorDesc {
  dml::DataType DataType;
  TensorFlags Flags;
  uint32_t DimensionCount;
  const uint32_t* Sizes;
  const uint32_t* Strides;
  uint64_t TotalTensorSizeInBytes;
  uint32_t GuaranteedBaseOffsetAlignment;
};

struct TensorDesc {
  TensorType Type;
  const void* Desc;
};

struct ScaleBias {
  float Scale;
  float Bias;
};

/// A Scalar is a union of all the types. The number is in the lowest bytes.
struct Scalar {
  uint64_t bits;
};

// clang-format off
// Each operator's number, its name after DML_OPERATOR_, and the layout of its description.
#define ONWARD_DML_OPERATORS(X) \
  X(kIdentity, 1, ELEMENT_WISE_IDENTITY, ScaledUnaryDesc) \
  X(kAbs, 2, ELEMENT_WISE_ABS, ScaledUnaryDesc) \
  X(kAcos, 3, ELEMENT_WISE_ACOS, ScaledUnaryDesc) \
  X(kAdd, 4, ELEMENT_WISE_ADD, BinaryDesc) \
  X(kAsin, 5, ELEMENT_WISE_ASIN, ScaledUnaryDesc) \
  X(kAtan, 6, ELEMENT_WISE_ATAN, ScaledUnaryDesc) \
  X(kCeil, 7, ELEMENT_WISE_CEIL, ScaledUnaryDesc) \
  X(kClip, 8, ELEMENT_WISE_CLIP, ClipDesc) \
  X(kCos, 9, ELEMENT_WISE_COS, ScaledUnaryDesc) \
  X(kDivide, 10, ELEMENT_WISE_DIVIDE, BinaryDesc) \
  X(kExp, 11, ELEMENT_WISE_EXP, ScaledUnaryDesc) \
  X(kFloor, 12, ELEMENT_WISE_FLOOR, ScaledUnaryDesc) \
  X(kLog, 13, ELEMENT_WISE_LOG, ScaledUnaryDesc) \
  X(kAnd, 14, ELEMENT_WISE_LOGICAL_AND, BinaryDesc) \
  X(kEquals, 15, ELEMENT_WISE_LOGICAL_EQUALS, BinaryDesc) \
  X(kGreater, 16, ELEMENT_WISE_LOGICAL_GREATER_THAN, BinaryDesc) \
  X(kLess, 17, ELEMENT_WISE_LOGICAL_LESS_THAN, BinaryDesc) \
  X(kNot, 18, ELEMENT_WISE_LOGICAL_NOT, UnaryDesc) \
  X(kOr, 19, ELEMENT_WISE_LOGICAL_OR, BinaryDesc) \
  X(kXor, 20, ELEMENT_WISE_LOGICAL_XOR, BinaryDesc) \
  X(kMax, 21, ELEMENT_WISE_MAX, BinaryDesc) \
  X(kMin, 23, ELEMENT_WISE_MIN, BinaryDesc) \
  X(kMultiply, 24, ELEMENT_WISE_MULTIPLY, BinaryDesc) \
  X(kPow, 25, ELEMENT_WISE_POW, PowerDesc) \
  X(kReciprocal, 27, ELEMENT_WISE_RECIP, ScaledUnaryDesc) \
  X(kSin, 28, ELEMENT_WISE_SIN, ScaledUnaryDesc) \
  X(kSqrt, 29, ELEMENT_WISE_SQRT, ScaledUnaryDesc) \
  X(kSubtract, 30, ELEMENT_WISE_SUBTRACT, BinaryDesc) \
  X(kTan, 31, ELEMENT_WISE_TAN, ScaledUnaryDesc) \
  X(kElu, 35, ACTIVATION_ELU, AlphaDesc) \
  X(kHardSigmoid, 37, ACTIVATION_HARD_SIGMOID, AlphaBetaDesc) \
  X(kLeakyRelu, 39, ACTIVATION_LEAKY_RELU, AlphaDesc) \
  X(kLogSoftmax, 41, ACTIVATION_LOG_SOFTMAX, UnaryDesc) \
  X(kRelu, 44, ACTIVATION_RELU, UnaryDesc) \
  X(kScaledElu, 45, ACTIVATION_SCALED_ELU, ScaledEluDesc) \
  X(kSigmoid, 47, ACTIVATION_SIGMOID, UnaryDesc) \
  X(kSoftmax, 48, ACTIVATION_SOFTMAX, UnaryDesc) \
  X(kSoftplus, 49, ACTIVATION_SOFTPLUS, SoftplusDesc) \
  X(kSoftsign, 50, ACTIVATION_SOFTSIGN, UnaryDesc) \
  X(kTanh, 51, ACTIVATION_TANH, UnaryDesc) \
  X(kThresholdedRelu, 52, ACTIVATION_THRESHOLDED_RELU, AlphaDesc) \
  X(kConvolution, 53, CONVOLUTION, ConvolutionDesc) \
  X(kGemm, 54, GEMM, GemmDesc) \
  X(kReduce, 55, REDUCE, ReduceDesc) \
  X(kAveragePool, 56, AVERAGE_POOLING, AveragePoolDesc) \
  X(kCast, 61, CAST, UnaryDesc) \
  X(kSplit, 62, SPLIT, SplitDesc) \
  X(kJoin, 63, JOIN, JoinDesc) \
  X(kPadding, 64, PADDING, PaddingDesc) \
  X(kGather, 67, GATHER, GatherDesc) \
  X(kSign, 79, ELEMENT_WISE_SIGN, UnaryDesc) \
  X(kIsNan, 80, ELEMENT_WISE_IS_NAN, UnaryDesc) \
  X(kErf, 81, ELEMENT_WISE_ERF, ScaledUnaryDesc) \
  X(kSinh, 82, ELEMENT_WISE_SINH, ScaledUnaryDesc) \
  X(kCosh, 83, ELEMENT_WISE_COSH, ScaledUnaryDesc) \
  X(kAsinh, 85, ELEMENT_WISE_ASINH, ScaledUnaryDesc) \
  X(kAcosh, 86, ELEMENT_WISE_ACOSH, ScaledUnaryDesc) \
  X(kAtanh, 87, ELEMENT_WISE_ATANH, ScaledUnaryDesc) \
  X(kIf, 88, ELEMENT_WISE_IF, IfDesc) \
  X(kAddAndActivate, 89, ELEMENT_WISE_ADD1, AddDesc) \
  X(kScatter, 94, SCATTER, ScatterDesc) \
  X(kShiftLeft, 97, ELEMENT_WISE_BIT_SHIFT_LEFT, BinaryDesc) \
  X(kShiftRight, 98, ELEMENT_WISE_BIT_SHIFT_RIGHT, BinaryDesc) \
  X(kRound, 99, ELEMENT_WISE_ROUND, RoundDesc) \
  X(kIsInfinity, 100, ELEMENT_WISE_IS_INFINITY, IsInfinityDesc) \
  X(kSequence, 104, FILL_VALUE_SEQUENCE, SequenceDesc) \
  X(kCumulativeSum, 105, CUMULATIVE_SUMMATION, CumulativeSumDesc) \
  X(kGatherElements, 107, GATHER_ELEMENTS, GatherElementsDesc) \
  X(kMaxPool, 110, MAX_POOLING2, MaxPoolDesc) \
  X(kSlice, 111, SLICE1, SliceDesc) \
  X(kNormalization, 115, MEAN_VARIANCE_NORMALIZATION1, NormalizationDesc) \
  X(kBitAnd, 121, ELEMENT_WISE_BIT_AND, BinaryDesc) \
  X(kBitOr, 122, ELEMENT_WISE_BIT_OR, BinaryDesc) \
  X(kBitXor, 123, ELEMENT_WISE_BIT_XOR, BinaryDesc) \
  X(kBitNot, 124, ELEMENT_WISE_BIT_NOT, UnaryDesc) \
  X(kGreaterOrEqual, 126, ELEMENT_WISE_LOGICAL_GREATER_THAN_OR_EQUAL, BinaryDesc) \
  X(kLessOrEqual, 127, ELEMENT_WISE_LOGICAL_LESS_THAN_OR_EQUAL, BinaryDesc) \
  X(kCelu, 128, ACTIVATION_CELU, AlphaDesc) \
  X(kArgMin, 137, ARGMIN, ArgDesc) \
  X(kArgMax, 138, ARGMAX, ArgDesc) \
  X(kGatherSlices, 140, GATHER_ND1, GatherSlicesDesc)
// clang-format on

enum class OperatorType : int32_t {
#define ONWARD_DML_ENUMERATOR(name, number, theirs, layout) name = (number),
  ONWARD_DML_OPERATORS(ONWARD_DML_ENUMERATOR)
#undef ONWARD_DML_ENUMERATOR
};

struct OperatorDesc {
  OperatorType Type;
  const void* Desc;
};

// clang-format off
#define ONWARD_DML_UNARY(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor)
#define ONWARD_DML_SCALED_UNARY(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) \
  F(const dml::ScaleBias*, ScaleBias)
#define ONWARD_DML_BINARY(F) \
  F(const TensorDesc*, ATensor) F(const TensorDesc*, BTensor) F(const TensorDesc*, OutputTensor)
#define ONWARD_DML_ADD(F) \
  F(const TensorDesc*, ATensor) F(const TensorDesc*, BTensor) F(const TensorDesc*, OutputTensor) \
  F(const OperatorDesc*, FusedActivation)
#define ONWARD_DML_IF(F) \
  F(const TensorDesc*, ConditionTensor) F(const TensorDesc*, ATensor) \
  F(const TensorDesc*, BTensor) F(const TensorDesc*, OutputTensor)
#define ONWARD_DML_POWER(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, ExponentTensor) \
  F(const TensorDesc*, OutputTensor) F(const dml::ScaleBias*, ScaleBias)
#define ONWARD_DML_CLIP(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) \
  F(const dml::ScaleBias*, ScaleBias) F(float, Min) F(float, Max)
#define ONWARD_DML_ROUND(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) \
  F(dml::RoundingMode, RoundingMode)
#define ONWARD_DML_IS_INFINITY(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) \
  F(dml::InfinityMode, InfinityMode)
#define ONWARD_DML_ALPHA(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) F(float, Alpha)
#define ONWARD_DML_ALPHA_BETA(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) F(float, Alpha) \
  F(float, Beta)
#define ONWARD_DML_SCALED_ELU(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) F(float, Alpha) \
  F(float, Gamma)
#define ONWARD_DML_SOFTPLUS(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) F(float, Steepness)
#define ONWARD_DML_CONVOLUTION(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, FilterTensor) \
  F(const TensorDesc*, BiasTensor) F(const TensorDesc*, OutputTensor) F(ConvolutionMode, Mode) \
  F(ConvolutionDirection, Direction) F(uint32_t, DimensionCount) F(const uint32_t*, Strides) \
  F(const uint32_t*, Dilations) F(const uint32_t*, StartPadding) F(const uint32_t*, EndPadding) \
  F(const uint32_t*, OutputPadding) F(uint32_t, GroupCount) \
  F(const OperatorDesc*, FusedActivation)
#define ONWARD_DML_GEMM(F) \
  F(const TensorDesc*, ATensor) F(const TensorDesc*, BTensor) F(const TensorDesc*, CTensor) \
  F(const TensorDesc*, OutputTensor) F(MatrixTransform, TransA) F(MatrixTransform, TransB) \
  F(float, Alpha) F(float, Beta) F(const OperatorDesc*, FusedActivation)
#define ONWARD_DML_REDUCE(F) \
  F(ReduceFunction, Function) F(const TensorDesc*, InputTensor) \
  F(const TensorDesc*, OutputTensor) F(uint32_t, AxisCount) F(const uint32_t*, Axes)
#define ONWARD_DML_ARG(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) F(uint32_t, AxisCount) \
  F(const uint32_t*, Axes) F(dml::AxisDirection, AxisDirection)
#define ONWARD_DML_CUMULATIVE_SUM(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) F(uint32_t, Axis) \
  F(dml::AxisDirection, AxisDirection) F(Bool, HasExclusiveSum)
#define ONWARD_DML_AVERAGE_POOL(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) \
  F(uint32_t, DimensionCount) F(const uint32_t*, Strides) F(const uint32_t*, WindowSize) \
  F(const uint32_t*, StartPadding) F(const uint32_t*, EndPadding) F(Bool, IncludePadding)
#define ONWARD_DML_MAX_POOL(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) \
  F(const TensorDesc*, OutputIndicesTensor) F(uint32_t, DimensionCount) \
  F(const uint32_t*, Strides) F(const uint32_t*, WindowSize) F(const uint32_t*, StartPadding) \
  F(const uint32_t*, EndPadding) F(const uint32_t*, Dilations)
#define ONWARD_DML_NORMALIZATION(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, ScaleTensor) \
  F(const TensorDesc*, BiasTensor) F(const TensorDesc*, OutputTensor) F(uint32_t, AxisCount) \
  F(const uint32_t*, Axes) F(Bool, NormalizeVariance) F(float, Epsilon) \
  F(const OperatorDesc*, FusedActivation)
#define ONWARD_DML_SLICE(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) \
  F(uint32_t, DimensionCount) F(const uint32_t*, InputWindowOffsets) \
  F(const uint32_t*, InputWindowSizes) F(const int32_t*, InputWindowStrides)
#define ONWARD_DML_JOIN(F) \
  F(uint32_t, InputCount) F(const TensorDesc*, InputTensors) F(const TensorDesc*, OutputTensor) \
  F(uint32_t, Axis)
#define ONWARD_DML_SPLIT(F) \
  F(const TensorDesc*, InputTensor) F(uint32_t, OutputCount) F(const TensorDesc*, OutputTensors) \
  F(uint32_t, Axis)
#define ONWARD_DML_PADDING(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, OutputTensor) \
  F(dml::PaddingMode, PaddingMode) F(float, PaddingValue) F(uint32_t, DimensionCount) \
  F(const uint32_t*, StartPadding) F(const uint32_t*, EndPadding)
#define ONWARD_DML_GATHER(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, IndicesTensor) \
  F(const TensorDesc*, OutputTensor) F(uint32_t, Axis) F(uint32_t, IndexDimensions)
#define ONWARD_DML_GATHER_ELEMENTS(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, IndicesTensor) \
  F(const TensorDesc*, OutputTensor) F(uint32_t, Axis)
#define ONWARD_DML_GATHER_SLICES(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, IndicesTensor) \
  F(const TensorDesc*, OutputTensor) F(uint32_t, InputDimensionCount) \
  F(uint32_t, IndicesDimensionCount) F(uint32_t, BatchDimensionCount)
#define ONWARD_DML_SCATTER(F) \
  F(const TensorDesc*, InputTensor) F(const TensorDesc*, IndicesTensor) \
  F(const TensorDesc*, UpdatesTensor) F(const TensorDesc*, OutputTensor) F(uint32_t, Axis)
#define ONWARD_DML_SEQUENCE(F) \
  F(const TensorDesc*, OutputTensor) F(DataType, ValueDataType) F(Scalar, ValueStart) \
  F(Scalar, ValueDelta)

#define ONWARD_DML_LAYOUTS(X) \
  X(UnaryDesc, ONWARD_DML_UNARY) X(ScaledUnaryDesc, ONWARD_DML_SCALED_UNARY) \
  X(BinaryDesc, ONWARD_DML_BINARY) X(AddDesc, ONWARD_DML_ADD) X(IfDesc, ONWARD_DML_IF) \
  X(PowerDesc, ONWARD_DML_POWER) X(ClipDesc, ONWARD_DML_CLIP) X(RoundDesc, ONWARD_DML_ROUND) \
  X(IsInfinityDesc, ONWARD_DML_IS_INFINITY) X(AlphaDesc, ONWARD_DML_ALPHA) \
  X(AlphaBetaDesc, ONWARD_DML_ALPHA_BETA) X(ScaledEluDesc, ONWARD_DML_SCALED_ELU) \
  X(SoftplusDesc, ONWARD_DML_SOFTPLUS) X(ConvolutionDesc, ONWARD_DML_CONVOLUTION) \
  X(GemmDesc, ONWARD_DML_GEMM) X(ReduceDesc, ONWARD_DML_REDUCE) X(ArgDesc, ONWARD_DML_ARG) \
  X(CumulativeSumDesc, ONWARD_DML_CUMULATIVE_SUM) X(AveragePoolDesc, ONWARD_DML_AVERAGE_POOL) \
  X(MaxPoolDesc, ONWARD_DML_MAX_POOL) X(NormalizationDesc, ONWARD_DML_NORMALIZATION) \
  X(SliceDesc, ONWARD_DML_SLICE) X(JoinDesc, ONWARD_DML_JOIN) X(SplitDesc, ONWARD_DML_SPLIT) \
  X(PaddingDesc, ONWARD_DML_PADDING) X(GatherDesc, ONWARD_DML_GATHER) \
  X(GatherElementsDesc, ONWARD_DML_GATHER_ELEMENTS) X(ScatterDesc, ONWARD_DML_SCATTER) \
  X(GatherSlicesDesc, ONWARD_DML_GATHER_SLICES) X(SequenceDesc, ONWARD_DML_SEQUENCE)

#define ONWARD_DML_FIELD(Type, name) Type name;
#define ONWARD_DML_STRUCT(Name, FIELDS) struct Name { FIELDS(ONWARD_DML_FIELD) };
ONWARD_DML_LAYOUTS(ONWARD_DML_STRUCT)
#undef ONWARD_DML_STRUCT
#undef ONWARD_DML_FIELD

/// These name the description that each operator takes.
template <OperatorType kType> struct LayoutOf;
#define ONWARD_DML_LAYOUT_OF(name, number, theirs, layout) \
  template <> struct LayoutOf<OperatorType::name> { using Type = layout; };
ONWARD_DML_OPERATORS(ONWARD_DML_LAYOUT_OF)
#undef ONWARD_DML_LAYOUT_OF
// clang-format on

}  // namespace onward::dml
