// onnxruntime's table as a whole, and its values.

#include <algorithm>
#include <cstring>

#include "api/ort_client.h"

namespace ort_client {
namespace {

template <class Table>
void expect_no_null_slot(const Table& table) {
  std::array<void*, sizeof(Table) / sizeof(void*)> slots = {};
  std::memcpy(slots.data(), &table, sizeof(Table));
  EXPECT_EQ(std::ranges::count(slots, nullptr), 0) << Table::kName;
}

TEST(OrtTable, NoSlotIsNullAndAMissingOneSaysItsName) {
  expect_no_null_slot(api);
  expect_no_null_slot(editor);
  expect_no_null_slot(*api.GetEpApi());
  expect_no_null_slot(*api.GetCompileApi());
  expect_no_null_slot(*api.GetInteropApi());
  EXPECT_TRUE(
      is_error(api.SetCurrentGpuDeviceId(0), ORT_NOT_IMPLEMENTED, "OrtApi::SetCurrentGpuDeviceId"));
  EXPECT_TRUE(is_error(api.later[3](), ORT_NOT_IMPLEMENTED, "newer than version 26"));
  EXPECT_EQ(api.GetTrainingApi(1), nullptr);
  EXPECT_EQ(api_base().GetApi(1), &api);
  EXPECT_EQ(api_base().GetApi(kNewestVersion + 1), nullptr);
}

/// Calls a slot with each argument zero. Returns whether that gave a status.
template <class Result, class... Args>
bool fails_on_zeros(Result (*function)(Args...)) {
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    return Owned<OrtStatus>(function(Args()...), api.ReleaseStatus) != nullptr;
  } else {
    function(Args()...);
    return true;
  }
}

TEST(OrtTable, NullArgumentsAreAStatusInEverySlot) {
  std::vector<std::string> accepted;
#define ONWARD_CALL(Result, name, ...) \
  if (!fails_on_zeros(table->name)) accepted.emplace_back(#name);
  [&](const auto* table) { ONWARD_ORT_API(ONWARD_CALL) }(&api);
  [&](const auto* table) { ONWARD_ORT_MODEL_EDITOR_API(ONWARD_CALL) }(&editor);
  [&](const auto* table) { ONWARD_ORT_EP_API(ONWARD_CALL) }(api.GetEpApi());
  const std::vector<std::string> needs_nothing = {"EnableTelemetryEvents", "DisableTelemetryEvents",
                                                  "ReleaseAvailableProviders",
                                                  "SetLanguageProjection"};
  EXPECT_EQ(accepted, needs_nothing);
  EXPECT_TRUE(is_error(api.CreateEnv(kWarnings, "", nullptr), ORT_INVALID_ARGUMENT,
                       "argument 3 of CreateEnv is null"));
}

TEST(OrtValues, ATensorOverTheCallersMemoryIsNoCopy) {
  Floats numbers = {1, 2, 3, 4, 5, 6};
  const Value value = over(numbers, {2, 3});
  EXPECT_EQ(get<void*>(api.GetTensorMutableData, value.get()), numbers.data());
  EXPECT_EQ(get<void*>(api.TensorAt, value.get(), Sizes{1, 1}.data(), 2), &numbers[4]);
  const auto info = make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, value.get());
  EXPECT_EQ(shape_of(info.get()), (Sizes{2, 3}));
  EXPECT_EQ(get<size_t>(api.GetTensorShapeElementCount, info.get()), 6);
  void* element = nullptr;
  EXPECT_TRUE(is_error(api.TensorAt(value.get(), Sizes{2, 0}.data(), 2, &element),
                       ORT_INVALID_ARGUMENT, "not within"));
}

TEST(OrtValues, AWrongShapeOrTypeIsRefused) {
  Floats numbers(6);
  const auto create = [&](const Sizes& shape, ONNXTensorElementDataType type) {
    OrtValue* out = nullptr;
    return api.CreateTensorWithDataAsOrtValue(host(), numbers.data(), 24, shape.data(),
                                              shape.size(), type, &out);
  };
  EXPECT_TRUE(is_error(create({7}, kFloat), ORT_INVALID_ARGUMENT, "needs 28 bytes, got 24"));
  EXPECT_TRUE(is_error(create({-1, 6}, kFloat), ORT_INVALID_ARGUMENT, "-1"));
  EXPECT_TRUE(is_error(create({INT64_MAX, 4}, kFloat), ORT_INVALID_ARGUMENT, ""));
  EXPECT_TRUE(is_error(create({1}, kString), ORT_INVALID_ARGUMENT, "FillStringTensor"));
  EXPECT_TRUE(
      is_error(create({1}, static_cast<ONNXTensorElementDataType>(99)), ORT_NOT_IMPLEMENTED, "99"));
}

struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{1} {
    Alloc = [](OrtAllocator* self, size_t bytes) {
      ++static_cast<CountingAllocator*>(self)->blocks;
      return std::malloc(bytes);
    };
    Free = [](OrtAllocator* self, void* block) {
      --static_cast<CountingAllocator*>(self)->blocks;
      std::free(block);
    };
    Info = [](const OrtAllocator*) { return host(); };
  }

  int blocks = 0;
};

TEST(OrtValues, TheCallersAllocatorGetsBackAllThatItGave) {
  CountingAllocator counting;
  {
    const Value own = allocated({4}, kFloat, &counting);
    const Value given =
        make(api.ReleaseValue, api.CreateTensorWithDataAndDeleterAsOrtValue, &counting,
             counting.Alloc(&counting, 8), 8, Sizes{2}.data(), 1, kFloat);
    EXPECT_EQ(counting.blocks, 2);
  }
  EXPECT_EQ(counting.blocks, 0);
}

TEST(OrtValues, StringsComeBackWholeOrOneByOne) {
  const Value value = words({"one", "", "three"});
  char* buffer = get<char*>(api.GetResizedStringTensorElementBuffer, value.get(), 1, 3);
  std::copy_n("t\0o", 3, buffer);
  EXPECT_EQ(word_at(value, 1), std::string("t\0o", 3));
  std::string all(get<size_t>(api.GetStringTensorDataLength, value.get()), ' ');
  std::vector<size_t> offsets(3);
  ok(api.GetStringTensorContent(value.get(), all.data(), all.size(), offsets.data(),
                                offsets.size()));
  EXPECT_EQ(all, std::string("onet\0othree", 11));
  EXPECT_EQ(offsets, (std::vector<size_t>{0, 3, 6}));
  EXPECT_TRUE(is_error(api.GetStringTensorContent(value.get(), all.data(), 10, offsets.data(), 3),
                       ORT_INVALID_ARGUMENT, "room for 11 bytes"));
  EXPECT_TRUE(is_error(api.FillStringTensorElement(value.get(), "x", 3), ORT_INVALID_ARGUMENT,
                       "none at index 3"));
}

Value container(const std::vector<const OrtValue*>& parts, ONNXType kind) {
  return make(api.ReleaseValue, api.CreateValue, parts.data(), parts.size(), kind);
}

Value part(const Value& whole, int index) {
  return make(api.ReleaseValue, api.GetValue, whole.get(), index, allocator());
}

TEST(OrtValues, AContainerKeepsItsOwnCopyAndAMapSortsItsKeys) {
  Value maps = {nullptr, api.ReleaseValue};
  {
    Floats scores = {1, 2, 3};
    const Value map =
        container({words({"b", "a", "b"}).get(), over(scores, {3}).get()}, ONNX_TYPE_MAP);
    maps = container({map.get(), map.get()}, ONNX_TYPE_SEQUENCE);
  }
  EXPECT_EQ(get<size_t>(api.GetValueCount, maps.get()), 2);
  EXPECT_EQ(word_at(part(part(maps, 1), 0), 0), "a");
  EXPECT_EQ(numbers_of(part(part(maps, 1), 1)), (Floats{2, 1}));

  const auto type = make(api.ReleaseTypeInfo, api.GetTypeInfo, maps.get());
  EXPECT_EQ(get<const OrtMapTypeInfo*>(api.CastTypeInfoToMapTypeInfo, type.get()), nullptr);
  const auto item =
      make(api.ReleaseTypeInfo, api.GetSequenceElementType,
           get<const OrtSequenceTypeInfo*>(api.CastTypeInfoToSequenceTypeInfo, type.get()));
  const auto* map = get<const OrtMapTypeInfo*>(api.CastTypeInfoToMapTypeInfo, item.get());
  EXPECT_EQ(get<ONNXTensorElementDataType>(api.GetMapKeyType, map), kString);
}

TEST(OrtValues, ASequenceOfTwoTypesIsRefused) {
  const Value strings = words({"a"});
  const Value numbers = allocated({1});
  const std::vector<const OrtValue*> parts = {strings.get(), numbers.get()};
  OrtValue* out = nullptr;
  EXPECT_TRUE(is_error(api.CreateValue(parts.data(), 2, ONNX_TYPE_SEQUENCE, &out),
                       ORT_INVALID_ARGUMENT, "to be a tensor(string), got tensor(float)"));
}

using OrtPackedValues = Fixture;

TEST_F(OrtPackedValues, FourBitNumbersAreTwoToAByte) {
  std::vector<uint8_t> packed = {0xF1, 0x08};
  const auto widen = open(Draft(kInt4, kFloat).node("Cast", {"x"}, "y", "to", kFloat));
  const Value wide = run(widen, over(packed, {3}, kInt4));
  EXPECT_EQ(numbers_of(wide), (Floats{1, -1, -8}));
  const auto narrow = open(Draft(kFloat, kInt4).node("Cast", {"x"}, "y", "to", kInt4));
  EXPECT_EQ(numbers_of<uint8_t>(run(narrow, wide)), packed);

  std::vector<uint8_t> room(2);
  const Value target = over(room, {3}, kInt4);
  OrtValue* output = target.get();
  ok(try_run(narrow, wide, &output));
  EXPECT_EQ(room, packed);
}

}  // namespace
}  // namespace ort_client
