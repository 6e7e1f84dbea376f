// Threads that share an engine whose cache is too small for them. The sanitizers run this too.

#include <thread>

#include "generation/generator.h"
#include "generation/request.h"
#include "support/support.h"

namespace onward::testing {
namespace {

using generation::Engine;

constexpr int64_t kSmallVocabulary = 6;
constexpr int64_t kSmallDepth = 8;

/// Returns one layer of attention. Its cache can be paged unless its logits read the length, as
/// `uses_length` makes them.
Model small_decoder(const Tensor& table, bool uses_length) {
  TestGraph g;
  const Expr tokens = g.input(Tensor(DType::kInt64, {1, 1}), "input_ids");
  const Expr mask = g.input(Tensor(DType::kInt64, {1, 1}), "attention_mask");
  Values inputs(3, g.b.op("Gather", {g.b.constant(table), tokens}));
  for (const char* name : {"past_key", "past_value"}) {
    inputs.push_back(g.input(Tensor(DType::kFloat32, {1, 1, 1, 1}), name));
    inputs.back()->facts.shape = Dims{Dim::unknown(), 1, Dim::unknown(), kSmallDepth};
  }
  inputs.push_back((mask.reduce("ReduceSum", {1}, false) - 1).cast(DType::kInt32));
  inputs.push_back(mask.dim(1).cast(DType::kInt32));
  const Values results = g.b.node("com.microsoft.GroupQueryAttention", inputs,
                                  {{"num_heads", 1}, {"kv_num_heads", 1}}, 3);
  Expr logits = g.b(results[0]).slice(2, 0, kSmallVocabulary);
  if (uses_length) logits = logits * mask.dim(1).cast(DType::kFloat32).then("Sign");
  g.output(logits, "logits");
  g.output(results[1], "present_key");
  g.output(results[2], "present_value");
  return g.model();
}

std::shared_ptr<Engine> small_engine(const Tensor& table, bool is_paged, int64_t cache_tokens) {
  generation::Config config = {};
  config.names = {"input_ids", "attention_mask", "position_ids", "logits"};
  config.context_length = 200;
  config.cache_size = cache_tokens * 2 * kSmallDepth * 4;
  const auto load = [&](const std::filesystem::path&) { return small_decoder(table, !is_paged); };
  return std::make_shared<Engine>(
      generation::LanguageModel(config, load, {.providers = {cpu::make_provider()}, .threads = 2}));
}

Ints generate_with(const std::shared_ptr<Engine>& engine, const Ints& prompt, int64_t samples) {
  generation::SearchOptions options = {.max_new_tokens = 30, .do_sample = true, .random_seed = 1};
  options.num_return_sequences = samples;
  const auto rules = engine->make_rules(options, {}, {});
  if (samples == 1 && prompt.size() % 2 == 0) {
    generation::Generator generator(engine, rules);
    generator.append({prompt});
    while (!generator.is_done()) generator.step();
    return generator.sequences()[0];
  }
  const generation::Request abandoned(engine, prompt, rules);
  generation::Request request(engine, prompt, rules);
  Ints tokens;
  while (std::ssize(tokens) < samples * options.max_new_tokens) {
    request.wait();
    for (const generation::Choice& choice : request.take()) tokens.push_back(choice.token);
  }
  return tokens;
}

TEST(Engine, ThreadsGetWhatTheyGetAloneAndLeaveNoBlock) {
  Random random;
  const Tensor table = random.tensor({kSmallVocabulary, kSmallDepth}, 3);
  std::vector<Ints> prompts(24);
  for (Ints& prompt : prompts) {
    prompt.assign(random.pick({0, 40}), 1);
    for (int64_t i = random.between(1, 30); i > 0; --i) prompt.push_back(random.between(0, 5));
  }
  for (const bool is_paged : {true, false}) {
    const auto engine = small_engine(table, is_paged, 224);
    ASSERT_EQ(engine->model().layout().is_paged, is_paged);
    const auto samples = [](size_t i) { return i % 3 == 0 ? 2 : 1; };
    std::vector<Ints> results(prompts.size());
    std::vector<std::thread> threads;
    for (size_t first = 0; first < 4; ++first) {
      threads.emplace_back([&, first] {
        for (size_t i = first; i < prompts.size(); i += 4)
          results[i] = generate_with(engine, prompts[i], samples(i));
      });
    }
    for (std::thread& thread : threads) thread.join();
    EXPECT_EQ(engine->statistics().cache.used, 0);
    EXPECT_LE(engine->statistics().cache.allocated, engine->statistics().cache.limit);
    // A contiguous cache that is used again may change the rounding, and so a draw.
    for (size_t i = 0; i < prompts.size() && is_paged; ++i)
      EXPECT_EQ(results[i], generate_with(small_engine(table, true, 999), prompts[i], samples(i)));
  }
}

}  // namespace
}  // namespace onward::testing
