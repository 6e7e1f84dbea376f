// generation.h, for C++17 or later. That header says what each call does.
#pragma once

#include <onward/generation.h>

#include <onward/onward.hpp>

namespace onward {
inline namespace v1 {

class LanguageModel : public detail::Owner<OnwardLanguageModel, onward_language_model_destroy> {
 public:
  explicit LanguageModel(const std::filesystem::path& path, const std::string& overlay = "{}",
                         const Options& options = {})
      : Owner(made(onward_language_model_open, detail::utf8(path).c_str(), overlay.c_str(),
                   options.handle())) {}

  size_t context_length() const { return onward_language_model_context_length(handle()); }
};

class Generator : public detail::Owner<OnwardGenerator, onward_generator_destroy> {
 public:
  using Tokens = std::vector<int32_t>;

  explicit Generator(const LanguageModel& model, const std::string& search = "{}")
      : Owner(made(onward_generator_create, model.handle(), search.c_str())) {}

  void append(const Tokens& tokens, const RunOptions* options = nullptr) {
    append_batch({tokens}, options);
  }
  void append_batch(const std::vector<Tokens>& rows, const RunOptions* options = nullptr) {
    std::vector<const int32_t*> starts;
    std::vector<size_t> lengths;
    for (const Tokens& row : rows) {
      starts.push_back(row.data());
      lengths.push_back(row.size());
    }
    detail::check(onward_generator_append(handle(), detail::handle_of(options), starts.data(),
                                          lengths.data(), rows.size()));
  }

  void step(const RunOptions* options = nullptr) {
    detail::check(onward_generator_step(handle(), detail::handle_of(options)));
  }
  bool is_done() const {
    int done = 0;
    detail::check(onward_generator_is_done(handle(), &done));
    return done != 0;
  }
  void rewind(size_t length) { detail::check(onward_generator_rewind(handle(), length)); }

  Tokens next_tokens() const { return tokens_from(onward_generator_next_tokens); }
  Tokens sequence(size_t index = 0) const { return tokens_from(onward_generator_sequence, index); }

  Value logits(const RunOptions* options = nullptr) {
    OnwardValue* tensor = nullptr;
    detail::check(onward_generator_get_logits(handle(), detail::handle_of(options), &tensor));
    return Value(tensor);
  }
  void set_logits(const Value& logits) {
    detail::check(onward_generator_set_logits(handle(), logits.handle()));
  }

 private:
  template <class Get, class... More>
  Tokens tokens_from(Get get, More... more) const {
    OnwardValue* tensor = nullptr;
    detail::check(get(handle(), more..., &tensor));
    const Value value(tensor);
    const auto tokens = value.array<int32_t>();
    return {tokens.begin(), tokens.end()};
  }
};

}  // namespace v1
}  // namespace onward
