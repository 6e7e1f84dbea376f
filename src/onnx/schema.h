// The field numbers of onnx.proto, for the fields that Onward reads or writes.
#pragma once

#include <cstdint>

namespace onward::onnx {

namespace model_field {
constexpr uint32_t kIrVersion = 1, kProducerName = 2, kProducerVersion = 3, kDomain = 4,
                   kVersion = 5, kDescription = 6, kGraph = 7, kOpset = 8, kMetadata = 14,
                   kFunction = 25;
}
namespace function_field {
constexpr uint32_t kName = 1, kInput = 4, kOutput = 5, kAttribute = 6, kNode = 7, kOpset = 9,
                   kDomain = 10, kDefault = 11, kOverload = 13;
}
namespace graph_field {
constexpr uint32_t kNode = 1, kName = 2, kInitializer = 5, kDescription = 10, kInput = 11,
                   kOutput = 12, kValueInfo = 13, kSparseInitializer = 15;
}
namespace node_field {
constexpr uint32_t kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5, kDomain = 7,
                   kOverload = 8;
}
namespace attribute_field {
constexpr uint32_t kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6,
                   kFloats = 7, kInts = 8, kStrings = 9, kTypeProto = 14, kType = 20,
                   kReference = 21, kSparseTensor = 22;
}
/// These are the values of `attribute_field::kType`.
namespace attribute_type {
constexpr int64_t kFloat = 1, kInt = 2, kString = 3, kTensor = 4, kGraph = 5, kFloats = 6,
                  kInts = 7, kStrings = 8, kTypeProto = 13;
}
namespace tensor_field {
constexpr uint32_t kDims = 1, kDType = 2, kFloats = 4, kInt32s = 5, kStrings = 6, kInt64s = 7,
                   kName = 8, kRaw = 9, kDoubles = 10, kUInt64s = 11, kExternal = 13,
                   kLocation = 14;
}
/// These are the fields of SequenceProto and OptionalProto.
namespace container_field {
constexpr uint32_t kTensor = 3, kSequence = 5;
}
namespace sparse_field {
constexpr uint32_t kValues = 1, kIndices = 2, kDims = 3;
}
namespace type_field {
constexpr uint32_t kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9;
}
/// This is a field of a shape's dimension.
constexpr uint32_t kDenotation = 3;
/// Many small messages have two fields: key and value, domain and version, name and type, element
/// type and shape, a dimension's number and its name.
constexpr uint32_t kFirst = 1, kSecond = 2;

}  // namespace onward::onnx
