#include "generation/decoders/contiguous_batch.h"

#include "generation/decoders/step_feeds.h"
#include "generation/model/port_names.h"

namespace onward::generation {

bool ContiguousBatch::suits(const Query& query) const {
  return !rows_.empty() && source_ == query.source && inputs_ == query.inputs &&
         is_long_ == model_->is_long(std::ssize(query.rows[0]));
}

std::vector<Ancestor> ContiguousBatch::find_ancestors(const Query& query) const {
  std::vector<Ancestor> ancestors;
  for (const Ints& row : query.rows) {
    ancestors.push_back(find_ancestor(Tokens(row).first(row.size() - query.count),
                                      std::ssize(ancestors), rows(),
                                      [&](int64_t i) -> Tokens { return rows_[i]; }));
  }
  return ancestors;
}

int64_t ContiguousBatch::count_reusable(const Query& query) const {
  if (!suits(query) || model_->layout().caches.empty()) return 0;
  const int64_t common = std::ranges::min(find_ancestors(query), {}, &Ancestor::length).length;
  return common == length() || caches_.can_rewind() ? common : 0;
}

void ContiguousBatch::match(const Query& query) {
  const int64_t kept = count_reusable(query);
  if (kept > 0) {
    Ints parents;
    for (const Ancestor& ancestor : find_ancestors(query)) parents.push_back(ancestor.row);
    follow(parents);
    for (Ints& row : rows_) row.resize(kept);
    return;
  }
  is_encoded_ = is_encoded_ && suits(query);
  // The encoder's results are the same in all rows, and there must be as many as there are rows.
  if (is_encoded_ && rows_.size() != query.rows.size()) follow(Ints(query.rows.size(), 0));
  rows_.clear();
  caches_.clear(std::ssize(query.rows));
  rows_.resize(query.rows.size());
  source_ = query.source;
  inputs_ = query.inputs;
  is_long_ = model_->is_long(std::ssize(query.rows[0]));
}

/// Row i goes on from what was row `parents[i]`.
void ContiguousBatch::follow(const Ints& parents) {
  const auto stays = [&](int64_t row) { return parents[row] == row; };
  if (parents.size() != rows_.size() || !std::ranges::all_of(parents, stays)) {
    std::vector<Ints> rows = permute(rows_, parents);
    caches_.gather_rows(parents);
    rows_ = std::move(rows);
    return;
  }
  for (int64_t row = 0; row < rows(); ++row) {
    if (stays(row)) continue;
    const Ints& parent = rows_[parents[row]];
    // Beams share most of their history, which need not be copied.
    caches_.copy_row(parents[row], row, common_prefix(parent, rows_[row]), length());
    rows_[row] = parent;
  }
}

void ContiguousBatch::encode(const RunOptions& options) {
  const Shape shape = {rows(), std::ssize(source_)};
  std::map<std::string, Tensor> results = {
      {kEncoderMask, Tensor::of(Ints(product(shape), 1), shape)}};
  const auto run = [&](const Session& session, const Feeds& feeds) {
    const std::vector<Datum> outputs = feeds.run(options);
    for (size_t i = 0; i < outputs.size(); ++i)
      results[session.outputs()[i].name] = outputs[i].tensor();
    results.try_emplace(kEncoderStates, outputs[0].tensor());
  };

  Feeds feeds(*model_->encoder());
  feeds.add("input_ids", shape, [&](int64_t, int64_t i) { return source_[i]; });
  feeds.add("attention_mask", [&] { return results[kEncoderMask]; });
  run(*model_->encoder(), feeds);
  if (const Session* projections = model_->projections()) {
    Feeds own(*projections);
    for (const auto& result : results) own.add(result.first, [&] { return result.second; });
    own.add(model_->config().names.tokens, {rows(), 1},
            [&](int64_t, int64_t) { return model_->config().decoder_start; });
    run(*projections, own);
  }
  for (const auto& [name, source] : model_->layout().memories) {
    const auto found = results.find(source.empty() ? name : source);
    require(found != results.end(),
            "the decoder has the input '{}', which the encoder does not give", name);
    caches_.state().set(name, found->second);
  }
  is_encoded_ = true;
}

Tensor ContiguousBatch::advance(const Query& query, int64_t end, const RunOptions& options) {
  if (model_->encoder() != nullptr && !is_encoded_) encode(options);
  const PortNames& names = model_->config().names;
  const int64_t past = length();
  const int64_t width = end - past;
  const int64_t scored =
      std::clamp<int64_t>(end - std::ssize(query.rows[0]) + query.count, 0, width);
  Feeds feeds(model_->step());
  feeds.add(names.tokens, {rows(), width},
            [&](int64_t row, int64_t i) { return query.rows[row][past + i]; });
  feeds.add(names.mask, {rows(), end}, [](int64_t, int64_t) { return 1; });
  feeds.add(names.positions, {rows(), width}, [&](int64_t, int64_t i) { return past + i; });
  feeds.add("cache_position", {width}, [&](int64_t i, int64_t) { return past + i; });
  feeds.add(kStartsInput, {rows()}, [&](int64_t, int64_t) { return past; });
  feeds.add(kExtentInput, [&] { return Tensor(DType::kUInt8, {past, 0}); });
  feeds.add(kLogitPositionsInput, {rows(), scored, 1},
            [&](int64_t, int64_t i) { return width - scored + i; });
  feeds.add_context(model_->config(), is_long_);
  if (inputs_) {
    for (const auto& input : *inputs_) feeds.add(input.first, [&] { return input.second; });
  }

  Tensor logits = feeds.run(options, &caches_.state())[0].tensor();
  require(logits.shape()[0] == rows() && logits.shape()[1] == scored && logits.shape()[2] > 0,
          "expected logits for {} rows of {} tokens, got shape {}", rows(), scored, logits.shape());
  for (int64_t row = 0; row < rows(); ++row)
    rows_[row].insert(rows_[row].end(), query.rows[row].begin() + past,
                      query.rows[row].begin() + end);
  return logits;
}

}  // namespace onward::generation
