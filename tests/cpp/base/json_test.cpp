#include "base/json.h"

#include <gtest/gtest.h>

#include <cmath>

namespace onward::testing {
namespace {

Json parse(std::string_view json) { return Json::parse_object(json, "the text"); }

template <class Work>
std::string message_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(Json, WritesSortedKeysAndKeepsTextAsText) {
  const Json object = Json::Object{{"b", Json::List{1, 2.0, true, {}}}, {"a", "\"é\n\xFF"}};
  EXPECT_EQ(object.dump(), "{\"a\":\"\\\"é\\n\uFFFD\",\"b\":[1,2.0,true,null]}");
  EXPECT_TRUE(Json::can_hold("é"));
  EXPECT_FALSE(Json::can_hold("\xFF"));
}

TEST(Json, ReadsEveryKindOfNumber) {
  const Json object = parse(
      R"({"exact": 9007199254740993, "vast": 18446744073709551615, "bare": -Infinity,
          "tagged": {"__float__": "NaN"}, "text": "NaN", "one": 1.0})");
  EXPECT_EQ(object["exact"].integer(), 9007199254740993);
  EXPECT_EQ(object["vast"].number(), 0x1p64);
  EXPECT_EQ(object["bare"].number(), -HUGE_VAL);
  EXPECT_TRUE(std::isnan(object["tagged"].number()));
  EXPECT_EQ(object["text"].string(), "NaN");
  EXPECT_TRUE(object["one"] == 1);
  EXPECT_FALSE(object["one"] == true);
  EXPECT_TRUE(object["absent"]["within"].is_null());
}

TEST(Json, MergesAPatch) {
  Json object = parse(R"({"a": {"b": 1, "c": 2}, "d": [1, 2], "e": 3})");
  object.merge_patch(parse(R"({"a": {"b": null, "f": 4}, "d": [3], "e": {"g": null}})"));
  EXPECT_EQ(object.dump(), R"({"a":{"c":2,"f":4},"d":[3],"e":{}})");
}

TEST(JsonField, NamesTheKeysOfAWrongValue) {
  const Json object = parse(R"({"model": {"size": "8k"}})");
  const JsonField model = JsonField(object, "the file")["model"];
  EXPECT_EQ(model["absent"].integer_or(7, 0), 7);
  EXPECT_EQ(message_of([&] { model["size"].integer_or(0, 1, 9); }),
            "expected 'model.size' of the file to be a whole number from 1 to 9, got \"8k\"");
  EXPECT_EQ(message_of([] { parse("[1]"); }), "expected the text to be a JSON object, got [1]");
}

}  // namespace
}  // namespace onward::testing
