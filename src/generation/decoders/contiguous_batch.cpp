#include "generation/decoders/contiguous_batch.h"

#include "generation/model/step_feeds.h"

namespace onward::generation {
namespace {

/// Takes a batch of one row.
Tensor repeat_rows(const Tensor& row, int64_t count) {
  if (count == 1) return row;
  Shape shape = row.shape();
  shape[0] *= count;
  Tensor all(row.dtype(), std::move(shape));
  for (int64_t i = 0; i < count; ++i) all.part(i * row.size(), row.shape()).copy_from(row);
  return all;
}

}  // namespace

bool ContiguousBatch::suits(const Query& query) const {
  return !rows_.empty() && source_ == query.source && inputs_ == query.inputs &&
         adapter_ == query.adapter && is_long_ == model_->is_long(std::ssize(query.rows[0]));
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
  adapter_ = query.adapter;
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
  if (model_->encodes_prompt()) {
    const Tensor source = repeat_rows(Tensor::of(source_, {1, std::ssize(source_)}), rows());
    for (const auto& [name, memory] : model_->encode(source, options))
      caches_.state().set(name, memory);
  } else {
    for (const Variable& memory : model_->layout().memories) {
      require(inputs_ && inputs_->contains(memory.name),
              "this model writes down speech and takes no text; use `transcribe`");
      caches_.state().set(memory.name, repeat_rows(inputs_->at(memory.name), rows()));
    }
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
  feeds.add(kAdaptersInput, {1, 1}, [&](int64_t, int64_t) { return adapter_; });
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
