#include "generation/decoder.h"

#include <algorithm>

#include "generation/port_names.h"

namespace onward::generation {
namespace {

constexpr int64_t kPadding = -1;
/// A step takes at most this many tokens, counting all rows together. That bounds the activations'
/// memory, and is enough to make reading the weights a small part of a step.
constexpr int64_t kStepTokens = 512;

int64_t count_tokens(const Ints& slots) {
  return std::ssize(slots) - std::ranges::count(slots, kPadding);
}

template <class Rows>
int64_t longest(const Rows& rows) {
  int64_t most = 0;
  for (const auto& row : rows) most = std::max(most, std::ssize(row));
  return most;
}

/// Feeds gathers the inputs of one run. It makes only those that the session has.
class Feeds {
 public:
  explicit Feeds(const Session& session) : session_(session) {}

  void add(std::string_view name, FunctionRef<Tensor()> make) {
    const auto port = std::ranges::find(session_.inputs(), name, &Port::name);
    if (port != session_.inputs().end())
      feeds_.push_back({port->name, make().cast(port->type.dtype)});
  }

  /// Adds an input that has `number(row, column)` at each position of its first two axes.
  void add(std::string_view name, const Shape& shape,
           FunctionRef<int64_t(int64_t, int64_t)> number) {
    add(name, [&] {
      Tensor tensor(DType::kInt64, shape);
      const int64_t columns = product(shape, 1);
      for (int64_t row = 0; row < shape[0]; ++row) {
        for (int64_t i = 0; i < columns; ++i)
          tensor.data<int64_t>()[row * columns + i] = number(row, i);
      }
      return tensor;
    });
  }

  std::vector<Datum> run(const RunOptions& options, State* state = nullptr) const {
    return session_.run(feeds_, options, state);
  }

 private:
  const Session& session_;
  std::vector<Feed> feeds_;
};

/// Concatenates the steps' logits along axis 1.
Tensor join_logits(const std::vector<Tensor>& parts, int64_t count) {
  if (parts.size() == 1) return parts[0];
  const int64_t rows = parts[0].shape()[0];
  Tensor all(DType::kFloat32, {rows, count, parts[0].shape()[2]});
  auto* target = all.data<float>();
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& part : parts)
      target =
          std::copy_n(part.data<float>() + row * part.size() / rows, part.size() / rows, target);
  }
  return all;
}

}  // namespace

void Decoder::set_input(const std::string& name, const Tensor& value) {
  model_->step().input_index(name);
  inputs_[name] = value.clone();
  clear(slots_.size());
}

void Decoder::clear(size_t rows) {
  slots_.clear();
  caches_.clear(static_cast<int64_t>(rows));
  slots_.resize(rows);
}

void Decoder::encode(const std::vector<Ints>& sources, const RunOptions& options) {
  const Shape shape = {std::ssize(sources), longest(sources)};
  const auto is_token = [&](int64_t row, int64_t i) {
    return i < std::ssize(sources[row]) ? 1 : 0;
  };
  const Tensor mask(DType::kInt64, shape);
  for (int64_t i = 0; i < mask.size(); ++i)
    mask.data<int64_t>()[i] = is_token(i / shape[1], i % shape[1]);
  std::map<std::string, Tensor> results = {{kEncoderMask, mask}};
  const auto run = [&](const Session& session, const Feeds& feeds) {
    const std::vector<Datum> outputs = feeds.run(options);
    for (size_t i = 0; i < outputs.size(); ++i)
      results[session.outputs()[i].name] = outputs[i].tensor();
    results.try_emplace(kEncoderStates, outputs[0].tensor());
  };

  Feeds feeds(*model_->encoder());
  feeds.add("input_ids", shape,
            [&](int64_t row, int64_t i) { return is_token(row, i) != 0 ? sources[row][i] : 0; });
  feeds.add("attention_mask", shape, is_token);
  run(*model_->encoder(), feeds);
  if (const Session* projections = model_->projections()) {
    Feeds own(*projections);
    for (const auto& result : results) own.add(result.first, [&] { return result.second; });
    own.add(model_->config().names.tokens, {shape[0], 1},
            [&](int64_t, int64_t) { return model_->config().decoder_start; });
    run(*projections, own);
  }
  clear(sources.size());
  for (const auto& [name, source] : model_->layout().memories) {
    const auto found = results.find(source.empty() ? name : source);
    require(found != results.end(),
            "the decoder has the input '{}', which the encoder does not give", name);
    caches_.state().set(name, found->second);
  }
  computed_ += mask.size();
}

std::vector<Tokens> Decoder::rewind_to_match(const std::vector<Tokens>& sequences, int64_t count) {
  const int64_t short_context = model_->config().short_context;
  const bool is_long = short_context > 0 && longest(sequences) > short_context;
  if (slots_.size() != sequences.size() || is_long != is_long_) clear(sequences.size());
  is_long_ = is_long;
  Ints kept;
  for (size_t row = 0; row < slots_.size(); ++row) {
    const Tokens tokens = sequences[row];
    int64_t matched = 0;
    const auto differs = [&](int64_t token) {
      return token != kPadding &&
             (matched + count >= std::ssize(tokens) || token != tokens[matched++]);
    };
    const Ints& slots = slots_[row];
    kept.push_back(tokens.empty() ? std::ssize(slots)
                                  : std::ranges::find_if(slots, differs) - slots.begin());
  }
  if (!model_->layout().is_ragged) {
    const int64_t common = std::ranges::min(kept);
    const bool is_whole = common == longest(slots_) && !model_->layout().caches.empty();
    if (!is_whole && !caches_.can_rewind()) clear(sequences.size());
    std::ranges::fill(kept, std::min(common, longest(slots_)));
  }
  std::vector<Tokens> rest;
  for (size_t row = 0; row < slots_.size(); ++row) {
    slots_[row].resize(kept[row]);
    rest.push_back(sequences[row].subspan(sequences[row].empty() ? 0 : count_tokens(slots_[row])));
  }
  return rest;
}

int64_t Decoder::count_steps(int64_t rows, int64_t width) const {
  if (model_->layout().caches.empty()) return 1;
  // The graph picks its angles by the length so far, so the first step must be long too.
  const int64_t least = model_->config().short_context + 1;
  if (is_long_ && longest(slots_) < least && model_->max_step() > 1)
    return std::max<int64_t>(width / least, 1);
  const int64_t wanted = chunk_ > 0 ? chunk_ : std::max<int64_t>(kStepTokens / rows, 16);
  return ceil_div(width, std::min(wanted, model_->max_step()));
}

Tensor Decoder::logits(const std::vector<Tokens>& sequences, const RunOptions& options,
                       int64_t count) {
  const StepLayout& layout = model_->layout();
  const std::vector<Tokens> rest = rewind_to_match(sequences, count);
  const int64_t width = longest(rest);
  for (size_t row = 0; row < rest.size() && !layout.takes_unequal_rows; ++row) {
    require(
        rest[row].empty() || std::ssize(sequences[row]) == std::ssize(slots_[row]) + width,
        "this model has no way to leave padding out, so a batch's prompts must have one length; "
        "export it with an attention mask and position_ids, or run them one by one");
  }
  caches_.reserve(longest(slots_) + width);
  const int64_t steps = count_steps(std::ssize(rest), width);

  // The rows are aligned at their ends, so that all end in the last step.
  std::vector<Tensor> parts;
  for (int64_t i = 0; i < steps; ++i) {
    if (options.poll && i > 0) options.poll();
    const int64_t begin = width * i / steps;
    const int64_t end = width * (i + 1) / steps;
    std::vector<Ints> block;
    for (const Tokens tokens : rest) {
      const int64_t lead = width - std::ssize(tokens);
      Ints& row = block.emplace_back(tokens.begin() + std::max<int64_t>(begin - lead, 0),
                                     tokens.begin() + std::max<int64_t>(end - lead, 0));
      row.insert(layout.is_ragged ? row.end() : row.begin(), end - begin - row.size(), kPadding);
    }
    const int64_t scored = std::clamp<int64_t>(end - (width - count), 0, end - begin);
    Tensor part = step(block, scored, options);
    if (scored > 0) parts.push_back(std::move(part));
  }
  return join_logits(parts, std::min(count, width));
}

Tensor Decoder::step(const std::vector<Ints>& block, int64_t scored, const RunOptions& options) {
  const PortNames& names = model_->config().names;
  const bool is_ragged = model_->layout().is_ragged;
  const int64_t rows = std::ssize(block);
  const int64_t width = longest(block);
  const int64_t extent = longest(slots_);
  Feeds feeds(model_->step());
  feeds.add(names.tokens, {rows, width},
            [&](int64_t row, int64_t i) { return std::max<int64_t>(block[row][i], 0); });
  feeds.add(names.mask, {rows, extent + width}, [&](int64_t row, int64_t i) {
    const int64_t past = std::ssize(slots_[row]);
    return i < past + width && (i < past ? slots_[row][i] : block[row][i - past]) != kPadding ? 1
                                                                                              : 0;
  });
  int64_t position = 0;
  feeds.add(names.positions, {rows, width}, [&](int64_t row, int64_t i) {
    if (i == 0) position = count_tokens(slots_[row]);
    return block[row][i] != kPadding ? position++ : 0;
  });
  feeds.add("cache_position", {width}, [&](int64_t i, int64_t) { return extent + i; });
  feeds.add(kStartsInput, {rows}, [&](int64_t row, int64_t) { return std::ssize(slots_[row]); });
  feeds.add(kExtentInput, [&] { return Tensor(DType::kUInt8, {extent, 0}); });
  feeds.add(kLogitPositionsInput, {rows, scored, 1}, [&](int64_t row, int64_t i) {
    return std::max<int64_t>((is_ragged ? count_tokens(block[row]) : width) - scored + i, 0);
  });
  for (const auto& input : inputs_) feeds.add(input.first, [&] { return input.second; });

  Tensor logits = feeds.run(options, &caches_.state())[0].tensor();
  require(logits.shape()[0] == rows && logits.shape()[1] == scored && logits.shape()[2] > 0,
          "expected logits for {} rows of {} tokens, got shape {}", rows, scored, logits.shape());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t tokens = count_tokens(block[row]);
    slots_[row].insert(slots_[row].end(), block[row].begin(),
                       block[row].begin() + (is_ragged ? tokens : width));
    computed_ += tokens;
  }
  return logits;
}

void Decoder::follow(const Ints& parents) {
  if (parents.size() != slots_.size()) {
    std::vector<Ints> slots = permute(slots_, parents);
    caches_.gather_rows(parents);
    slots_ = std::move(slots);
    return;
  }
  for (int64_t row = 0; row < std::ssize(parents); ++row) {
    if (parents[row] == row) continue;
    const Ints& parent = slots_[parents[row]];
    // Beams share most of their history, which need not be copied.
    const int64_t shared = std::ranges::mismatch(parent, slots_[row]).in1 - parent.begin();
    caches_.copy_row(parents[row], row, shared, std::ssize(parent));
    slots_[row] = parent;
  }
}

}  // namespace onward::generation
