// The GPU's private operators.
#pragma once

#include "graph/op.h"

namespace onward::gpu {

/// Runs elementwise nodes as one. It has a FusedChain's 'statements' and 'may_fail', and a result
/// of type 'to'.
constexpr const char* kFusedChain = "onward.gpu.FusedChain";

/// Runs the same 'statements' on many tensors, whose inputs follow each other, as do their results
/// in float32. 'whole' has a flag for each input of one tensor, which says whether it has an
/// element for each of the result's. Any other is the same for all elements.
constexpr const char* kEachTensor = "onward.gpu.EachTensor";
/// Gives a vector with the sum of each input's squares.
constexpr const char* kSumsOfSquares = "onward.gpu.SumsOfSquares";

/// Computes MatMul, and may have absorbed a Transpose of each operand's last two axes, as
/// common/folded_transposes.h describes. With 'bf16', float32 operands may be rounded. A third
/// input and 'activation' are its Epilogue.
constexpr const char* kProduct = "onward.gpu.Product";
/// This is the same for int8, without an epilogue, and gives int32.
constexpr const char* kByteProduct = "onward.gpu.ByteProduct";

/// Computes two MatMulNBits of one input, and then a FusedChain's 'statements' on their results, as
/// in a gated MLP. It has the attributes of both, and the first one's inputs up to the zero points.
/// The codes, scales and zero points of the other follow.
constexpr const char* kGatedProduct = "onward.gpu.GatedProduct";
constexpr size_t kOtherCodes = 4;

/// Computes kProject with choices. It takes x, the choices, and all the experts' rows as one
/// matrix. With 'bits', those are codes, and are followed by scales and perhaps zero points.
constexpr const char* kExperts = "onward.gpu.Experts";

/// These two may have absorbed Transposes of Q, K, V, and the result or its gradient.
constexpr const char* kAttention = "onward.gpu.Attention";
constexpr const char* kAttentionGradient = "onward.gpu.AttentionGradient";

/// Takes the inputs of kWriteBlocks, and then the queries, cosines and sines. It rotates the keys
/// as it writes them, and also gives the rotated queries, which have this many 'heads'. The keys,
/// values and queries are read from these 'offsets' in rows that may be wider.
constexpr const char* kRotateAndWrite = "onward.gpu.RotateAndWrite";
enum RotationInput : uint8_t { kRotatedQueries = 5, kCosines, kSines };

/// Takes x, the scale, the optional bias and a residual. Gives the norm over the last axis of x
/// plus the residual, and perhaps that sum. With 'centres' it is LayerNormalization, and otherwise
/// RMSNormalization.
constexpr const char* kResidualNorm = "onward.gpu.ResidualNorm";

// These are the operators of the same short names. With 'channels_last', their images and weights
// have that layout. A Conv's bias, its fourth input and 'activation' are its Epilogue, and a
// ConvTranspose has no bias.
constexpr const char* kConv = "onward.gpu.Conv";
constexpr const char* kConvTranspose = "onward.gpu.ConvTranspose";
constexpr const char* kConvWeightGradient = "onward.gpu.ConvWeightGradient";
constexpr const char* kMaxPool = "onward.gpu.MaxPool";
constexpr const char* kAveragePool = "onward.gpu.AveragePool";
constexpr const char* kMaxPoolGradient = "onward.gpu.MaxPoolGradient";

// These are the operators of the same short names, for operands that may be stored in 16 bits. They
// give float32.
constexpr const char* kReduceSum = "onward.gpu.ReduceSum";
constexpr const char* kReduceMean = "onward.gpu.ReduceMean";
constexpr const char* kSumToShape = "onward.gpu.SumToShape";
constexpr const char* kChannelMoments = "onward.gpu.ChannelMoments";
constexpr const char* kChannelSums = "onward.gpu.ChannelSums";

/// Takes the inputs of NonMaxSuppression, and gives the boxes that each class keeps, as
/// [batch, classes, the most that it may keep]. They are followed by -1.
constexpr const char* kKeepBoxes = "onward.gpu.KeepBoxes";
/// Makes NonMaxSuppression's result of that, on the host, since its shape depends on the data.
constexpr const char* kListBoxes = "onward.gpu.ListBoxes";

/// Returns the name of the private operator that has the same short name as the node's.
std::string private_name(const Node& node);

void define_private_ops(OpRegistry& ops);

}  // namespace onward::gpu
