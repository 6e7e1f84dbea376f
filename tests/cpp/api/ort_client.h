// A small client of onnxruntime's table, for its tests. It owns whatever the table gives it, so
// that a leak under ASan is the table's.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "ort_api/abi/tables.h"

namespace ort_client {

using namespace onward::ort;  // NOLINT(google-build-using-namespace)

using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;
using Names = std::vector<const char*>;
template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;
using Value = Owned<OrtValue>;

// These are ONNX's numbers for the types.
constexpr auto kFloat = static_cast<ONNXTensorElementDataType>(1);
constexpr auto kInt64 = static_cast<ONNXTensorElementDataType>(7);
constexpr auto kString = static_cast<ONNXTensorElementDataType>(8);
constexpr auto kInt4 = static_cast<ONNXTensorElementDataType>(22);
constexpr auto kWarnings = static_cast<OrtLoggingLevel>(2);

inline const OrtApi& api = *api_base().GetApi(kNewestVersion);
inline const OrtModelEditorApi& editor = *api.GetModelEditorApi();

/// Releases the status, and says whether it has this code and holds this text.
inline testing::AssertionResult is_error(OrtStatus* status, OrtErrorCode code,
                                         const std::string& part) {
  const Owned<OrtStatus> owned(status, api.ReleaseStatus);
  if (status == nullptr) return testing::AssertionFailure() << "it did not fail";
  const std::string message = api.GetErrorMessage(status);
  if (api.GetErrorCode(status) == code && message.find(part) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "code " << api.GetErrorCode(status) << ": " << message;
}

inline void ok(OrtStatus* status) {
  const Owned<OrtStatus> owned(status, api.ReleaseStatus);
  if (status != nullptr) throw std::runtime_error(api.GetErrorMessage(status));
}

/// Calls a function whose last parameter receives its result.
template <class Result, class Function, class... Args>
Result get(Function function, Args... arguments) {
  Result result = {};
  ok(function(arguments..., &result));
  return result;
}

template <class T, class Function, class... Args>
Owned<T> make(void (*release)(T*), Function function, Args... arguments) {
  return {get<T*>(function, arguments...), release};
}

inline OrtAllocator* allocator() { return get<OrtAllocator*>(api.GetAllocatorWithDefaultOptions); }
inline const OrtMemoryInfo* host() { return allocator()->Info(allocator()); }

/// Frees a string that the default allocator has given.
inline std::string taken(char* string) {
  std::string copy = string;
  ok(api.AllocatorFree(allocator(), string));
  return copy;
}

template <class T>
Value over(std::vector<T>& numbers, const Sizes& shape, ONNXTensorElementDataType type = kFloat) {
  return make(api.ReleaseValue, api.CreateTensorWithDataAsOrtValue, host(), numbers.data(),
              numbers.size() * sizeof(T), shape.data(), shape.size(), type);
}

inline Value allocated(const Sizes& shape, ONNXTensorElementDataType type = kFloat,
                       OrtAllocator* with = allocator()) {
  return make(api.ReleaseValue, api.CreateTensorAsOrtValue, with, shape.data(), shape.size(), type);
}

inline Value words(const Names& strings) {
  Value value = allocated({std::ssize(strings)}, kString);
  ok(api.FillStringTensor(value.get(), strings.data(), strings.size()));
  return value;
}

inline Sizes shape_of(const OrtTensorTypeAndShapeInfo* info) {
  Sizes shape(get<size_t>(api.GetDimensionsCount, info));
  ok(api.GetDimensions(info, shape.data(), shape.size()));
  return shape;
}

template <class T = float>
std::vector<T> numbers_of(const Value& value) {
  const auto* start = static_cast<const T*>(get<const void*>(api.GetTensorData, value.get()));
  return {start, start + get<size_t>(api.GetTensorSizeInBytes, value.get()) / sizeof(T)};
}

inline std::string word_at(const Value& value, size_t index) {
  std::string word(get<size_t>(api.GetStringTensorElementLength, value.get(), index), ' ');
  ok(api.GetStringTensorElement(value.get(), word.size(), index, word.data()));
  return word;
}

/// Builds a model with the editor. Its one input and its one output are vectors, "x" and "y".
class Draft {
 public:
  explicit Draft(ONNXTensorElementDataType input = kFloat,
                 ONNXTensorElementDataType output = kFloat, bool are_optional = false) {
    OrtValueInfo* x = port("x", input, are_optional);
    OrtValueInfo* y = port("y", output, are_optional);
    ok(editor.SetGraphInputs(graph_.get(), &x, 1));
    ok(editor.SetGraphOutputs(graph_.get(), &y, 1));
  }

  static OrtValueInfo* port(const char* name, ONNXTensorElementDataType type,
                            bool is_optional = false) {
    const auto tensor = make(api.ReleaseTensorTypeAndShapeInfo, api.CreateTensorTypeAndShapeInfo);
    const char* length = "length";
    ok(api.SetTensorElementType(tensor.get(), type));
    ok(api.SetSymbolicDimensions(tensor.get(), &length, 1));
    auto whole = make(api.ReleaseTypeInfo, editor.CreateTensorTypeInfo, tensor.get());
    if (is_optional) whole = make(api.ReleaseTypeInfo, editor.CreateOptionalTypeInfo, whole.get());
    return get<OrtValueInfo*>(editor.CreateValueInfo, name, whole.get());
  }

  /// An operator's name may start with the domain "test.custom". A node has one integer attribute
  /// or none.
  Draft& node(std::string_view op, const Names& inputs, const char* output,
              const char* attribute = nullptr, int64_t number = 0) {
    const bool is_custom = op.starts_with("test.custom.");
    op.remove_prefix(is_custom ? op.rfind('.') + 1 : 0);
    std::vector<OrtOpAttr*> attributes;
    if (attribute != nullptr)
      attributes.push_back(
          get<OrtOpAttr*>(api.CreateOpAttr, attribute, &number, 1, ORT_OP_ATTR_INT));
    ok(editor.AddNodeToGraph(graph_.get(), get<OrtNode*>(editor.CreateNode, std::string(op).c_str(),
                                                         is_custom ? "test.custom" : "", output,
                                                         inputs.data(), inputs.size(), &output, 1,
                                                         attributes.data(), attributes.size())));
    return *this;
  }

  Draft& weights(const char* name, Value value) {
    ok(editor.AddInitializerToGraph(graph_.get(), name, value.release(), true));
    return *this;
  }

  Owned<OrtModel> model() {
    const Names domains = {"", "test.custom"};
    const std::vector<int> opsets = {21, 1};
    auto made =
        make(api.ReleaseModel, editor.CreateModel, domains.data(), opsets.data(), domains.size());
    ok(editor.AddGraphToModel(made.get(), graph_.release()));
    return made;
  }

 private:
  Owned<OrtGraph> graph_ = make(api.ReleaseGraph, editor.CreateGraph);
};

class Fixture : public testing::Test {
 protected:
  Owned<OrtSession> open(const std::filesystem::path& path) {
    return make(api.ReleaseSession, api.CreateSession, env.get(), path.c_str(), options.get());
  }
  Owned<OrtSession> open(Draft& draft) {
    return make(api.ReleaseSession, editor.CreateSessionFromModel, env.get(), draft.model().get(),
                options.get());
  }
  OrtStatus* try_open(Draft& draft) {
    OrtSession* session = nullptr;
    OrtStatus* status =
        editor.CreateSessionFromModel(env.get(), draft.model().get(), options.get(), &session);
    api.ReleaseSession(session);
    return status;
  }

  /// Feeds "x", and fetches "y".
  static OrtStatus* try_run(const Owned<OrtSession>& session, const Value& x, OrtValue** y,
                            const OrtRunOptions* with = nullptr) {
    const OrtValue* input = x.get();
    return api.Run(session.get(), with, Names{"x"}.data(), &input, 1, Names{"y"}.data(), 1, y);
  }
  static Value run(const Owned<OrtSession>& session, const Value& x,
                   const OrtRunOptions* with = nullptr) {
    OrtValue* y = nullptr;
    ok(try_run(session, x, &y, with));
    return {y, api.ReleaseValue};
  }

  Owned<OrtEnv> env = make(api.ReleaseEnv, api.CreateEnv, kWarnings, "test");
  Owned<OrtSessionOptions> options = make(api.ReleaseSessionOptions, api.CreateSessionOptions);
};

}  // namespace ort_client
