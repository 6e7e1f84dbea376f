// Generation through the C API, and the C++ header over it.

#include <gtest/gtest.h>

#include <onward/generation.hpp>

#include "api/api_models.h"

namespace {

using onward::Generator;
using onward::LanguageModel;
using Tokens = Generator::Tokens;

void finish(Generator& generator) {
  while (!generator.is_done()) generator.step();
}

template <class Work>
std::string error_of(const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

TEST(GenerationApi, StepsRewindsAndOutlivesItsModel) {
  Generator generator{LanguageModel(api_models::counter())};
  generator.append({0, 4});
  generator.step();
  EXPECT_EQ(generator.next_tokens(), Tokens{5});
  finish(generator);
  EXPECT_EQ(generator.next_tokens(), Tokens{7});
  EXPECT_EQ(generator.sequence(), (Tokens{0, 4, 5, 6}));

  generator.rewind(1);
  const onward::Value logits = generator.logits();
  EXPECT_EQ(logits.array<float>()[1], 1);
  const std::vector<float> steered = {0, 0, 0, 0, 0, 0, 1, 0};
  generator.set_logits(onward::Value::borrow(steered.data(), steered.size(), {1, 1, 8}));
  finish(generator);
  EXPECT_EQ(generator.sequence(), (Tokens{0, 6}));
}

TEST(GenerationApi, BatchesOfEachSearch) {
  const LanguageModel model(api_models::counter(), R"({"model": {"context_length": 20}})");
  EXPECT_EQ(model.context_length(), 20);
  for (const char* search : {R"({"max_new_tokens": 3})", R"({"max_new_tokens": 3, "num_beams": 3})",
                             R"({"max_new_tokens": 3, "do_sample": true, "temperature": 0.01})"}) {
    Generator generator(model, search);
    generator.append_batch({{1}, {2, 2, 5}});
    finish(generator);
    EXPECT_EQ(generator.sequence(0), (Tokens{1, 2, 3, 4})) << search;
    EXPECT_EQ(generator.sequence(1), (Tokens{2, 2, 5, 6})) << search;
  }
}

TEST(GenerationApi, NamesWhatIsWrong) {
  const auto has = [](const std::string& text, const char* part) {
    return text.find(part) != std::string::npos ? testing::AssertionSuccess()
                                                : testing::AssertionFailure() << text;
  };
  const LanguageModel model(api_models::counter());
  Generator generator(model);
  EXPECT_TRUE(has(error_of([] { LanguageModel("nowhere"); }), "no such folder"));
  EXPECT_TRUE(has(error_of([&] { Generator(model, R"({"top_p": 2})"); }), "'top_p'"));
  EXPECT_TRUE(has(error_of([&] { generator.step(); }), "no prompt"));
  EXPECT_TRUE(has(error_of([&] { generator.append({8}); }), "from 0 to 7, got 8"));
  EXPECT_TRUE(has(error_of([&] { generator.append(Tokens(13)); }), "context length of 12"));
  EXPECT_TRUE(has(error_of([&] { generator.sequence(); }), "below 0"));
  EXPECT_EQ(onward_generator_step(nullptr, nullptr), ONWARD_INVALID_ARGUMENT);

  onward::RunOptions stopped;
  stopped.terminate();
  EXPECT_TRUE(has(error_of([&] { generator.append({1}, &stopped); }), "stopped"));
  generator.append({5});
  finish(generator);
  EXPECT_EQ(generator.sequence(), (Tokens{5, 6}));
}

}  // namespace
