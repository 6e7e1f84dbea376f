// The constants of cuDNN's graph API that are used. tests/declarations/gpu.cpp checks them.
#pragma once

#include <cstdint>

namespace onward::gpu::cuda::dnn {

/// These are the kinds of descriptor.
enum class Kind : int32_t {
  kPointwise = 0,
  kConvolution = 1,
  kEngine = 2,
  kEngineConfig = 3,
  kHeuristics = 4,
  kPlan = 5,
  kForwardOperation = 10,
  kFilterGradientOperation = 11,
  kDataGradientOperation = 12,
  kPointwiseOperation = 13,
  kGraph = 15,
  kVariantPack = 16,
  kTensor = 17,
};

/// These are the descriptors' attributes.
enum class Name : int32_t {
  kPointwiseMode = 0,
  kPointwiseCompute = 1,
  kConvolutionCompute = 100,
  kConvolutionMode = 101,
  kDilations = 102,
  kFilterStrides = 103,
  kPostPaddings = 104,
  kPrePaddings = 105,
  kSpatialAxes = 106,
  kHeuristicsMode = 200,
  kHeuristicsGraph = 201,
  kHeuristicsResults = 202,
  kConfigEngine = 300,
  kPlanHandle = 400,
  kPlanConfig = 401,
  kPlanWorkspace = 402,
  kForwardAlpha = 700,
  kForwardBeta = 701,
  kForwardConvolution = 702,
  kForwardW = 703,
  kForwardX = 704,
  kForwardY = 705,
  kDataGradientAlpha = 706,
  kDataGradientBeta = 707,
  kDataGradientConvolution = 708,
  kDataGradientW = 709,
  kDataGradientX = 710,
  kDataGradientY = 711,
  kFilterGradientAlpha = 712,
  kFilterGradientBeta = 713,
  kFilterGradientConvolution = 714,
  kFilterGradientW = 715,
  kFilterGradientX = 716,
  kFilterGradientY = 717,
  kPointwise = 750,
  kPointwiseX = 751,
  kPointwiseB = 752,
  kPointwiseY = 753,
  kGraphHandle = 800,
  kGraphOperations = 801,
  kAlignment = 900,
  kDataType = 901,
  kDimensions = 902,
  kStrides = 903,
  kId = 906,
  kIsVirtual = 907,
  kPackIds = 1000,
  kPackPointers = 1001,
  kPackWorkspace = 1003,
  kEngineNotes = 1303,
};

/// These are the types of the attributes' values.
enum class Type : int32_t {
  kHandle = 0,
  kDataType = 1,
  kBoolean = 2,
  kInt64 = 3,
  kFloat = 4,
  kDouble = 5,
  kPointer = 6,
  kConvolutionMode = 7,
  kHeuristicsMode = 8,
  kNote = 11,
  kPointwiseMode = 14,
  kDescriptor = 15,
};

enum class DataType : int32_t { kFloat32 = 0, kFloat64 = 1, kFloat16 = 2, kBFloat16 = 9 };

enum class ConvolutionMode : int32_t { kCrossCorrelation = 1 };

/// The first ranks the engines by speed, and the second lists those that take nearly anything.
enum class HeuristicsMode : int32_t { kRanked = 3, kFallback = 2 };

enum class Pointwise : int32_t {
  kAdd = 0,
  kRelu = 100,
};

/// A Note says something about an engine's arithmetic.
enum class Note : int32_t {
  kTensorCores = 0,
  kRoundsInputs = 1,
  kRoundsSums = 2,
  kFft = 3,
  kVaries = 4,
  kWinograd = 5,
  kWinogradTile6 = 7,
  kWinogradTile13 = 8,
};

}  // namespace onward::gpu::cuda::dnn
