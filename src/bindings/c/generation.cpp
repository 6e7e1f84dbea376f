#include <onward/generation.h>

#include "bindings/c/api.h"
#include "generation/generator.h"

using namespace onward;
using c::given;
using c::given_options;
using c::guarded;

struct OnwardLanguageModel {
  std::shared_ptr<generation::Engine> engine;
};

struct OnwardGenerator : generation::Generator {
  using Generator::Generator;
};

OnwardStatus onward_language_model_open(const char* path, const char* overlay,
                                        const OnwardOptions* options, OnwardLanguageModel** model) {
  return guarded([&] {
    OnwardLanguageModel*& target = given(model, "model");
    const frontend::Options chosen = c::given_options(options);
    const auto load = [&](const std::filesystem::path& file) { return chosen.load_model(file); };
    target = new OnwardLanguageModel{std::make_shared<generation::Engine>(generation::LanguageModel(
        generation::read_config(c::given_path(path), {overlay != nullptr ? overlay : "{}"}), load,
        chosen.session_config()))};
  });
}

void onward_language_model_destroy(OnwardLanguageModel* model) { delete model; }

size_t onward_language_model_context_length(const OnwardLanguageModel* model) {
  return model != nullptr ? model->engine->model().config().context_length : 0;
}

OnwardStatus onward_generator_create(const OnwardLanguageModel* model, const char* search,
                                     OnwardGenerator** generator) {
  return guarded([&] {
    OnwardGenerator*& target = given(generator, "generator");
    const auto& engine = given(model, "model").engine;
    const generation::SearchOptions& defaults = engine->model().config().search;
    target = new OnwardGenerator(
        engine, engine->make_rules(defaults.with(search != nullptr ? search : "{}"), {}, {}));
  });
}

void onward_generator_destroy(OnwardGenerator* generator) { delete generator; }

OnwardStatus onward_generator_append(OnwardGenerator* generator, const OnwardRunOptions* options,
                                     const int32_t* const* rows, const size_t* lengths,
                                     size_t row_count) {
  return guarded([&] {
    std::vector<Ints> all;
    for (size_t i = 0; i < row_count; ++i) {
      const auto row =
          given(given(rows, row_count, "rows")[i], given(lengths, row_count, "lengths")[i], "rows");
      all.emplace_back(row.begin(), row.end());
    }
    given(generator, "generator").append(all, given_options(options));
  });
}

OnwardStatus onward_generator_step(OnwardGenerator* generator, const OnwardRunOptions* options) {
  return guarded([&] { given(generator, "generator").step(given_options(options)); });
}

OnwardStatus onward_generator_is_done(const OnwardGenerator* generator, int* is_done) {
  return guarded(
      [&] { given(is_done, "is_done") = given(generator, "generator").is_done() ? 1 : 0; });
}

OnwardStatus onward_generator_rewind(OnwardGenerator* generator, size_t length) {
  return guarded([&] { given(generator, "generator").rewind(static_cast<int64_t>(length)); });
}

OnwardStatus onward_generator_next_tokens(const OnwardGenerator* generator, OnwardValue** tokens) {
  return c::create(tokens, "tokens", [&] {
    return Tensor::of(given(generator, "generator").next_tokens()).cast(DType::kInt32);
  });
}

OnwardStatus onward_generator_sequence(const OnwardGenerator* generator, size_t index,
                                       OnwardValue** tokens) {
  return c::create(tokens, "tokens", [&] {
    const std::vector<Ints> all = given(generator, "generator").sequences();
    require(index < all.size(), "expected a sequence's number below {}, got {}", all.size(), index);
    return Tensor::of(all[index]).cast(DType::kInt32);
  });
}

OnwardStatus onward_generator_get_logits(OnwardGenerator* generator,
                                         const OnwardRunOptions* options, OnwardValue** logits) {
  return c::create(logits, "logits",
                   [&] { return given(generator, "generator").logits(given_options(options)); });
}

OnwardStatus onward_generator_set_logits(OnwardGenerator* generator, const OnwardValue* logits) {
  return guarded(
      [&] { given(generator, "generator").set_logits(given(logits, "logits").datum.tensor()); });
}
