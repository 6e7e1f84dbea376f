// TfIdfVectorizer: counting the n-grams of a pool, which is kept as a trie.

#include <unordered_map>

#include "ops/ml/ml.h"
#include "providers/cpu/compute/ml/key_index.h"
#include "providers/cpu/kernels/class_kernel.h"
#include "runtime/run.h"

namespace onward::cpu {
namespace {

class NgramCounter {
 public:
  explicit NgramCounter(const Node& node)
      : NgramCounter(node, ops::one_list_of(node, {"pool_strings", "pool_int64s"})) {}

  std::vector<Datum> run(const DynamicCall& call) const {
    const Tensor& x = call.tensor(0);
    require(x.rank() == 1 || x.rank() == 2, "expected the input to have rank 1 or 2, got shape {}",
            x.shape());
    Shape shape = x.shape();
    const int64_t length = std::exchange(shape.back(), width_);
    const Tensor result = call.allocate(DType::kFloat32, std::move(shape));
    const auto cycles = static_cast<double>(50 * length + width_);
    call.run.team().for_ranges(result.size() / width_, cycles, [&](int64_t row, int64_t end) {
      Ints tokens(length);
      Ints found;
      for (; row < end; ++row) {
        index_.find(x.dtype(), x.bytes() + row * length * size_of(x.dtype()), length,
                    tokens.data());
        find_ngrams(tokens, found);
        weigh(found, result.data<float>() + row * width_);
      }
    });
    return {result};
  }

 private:
  enum class Mode : uint8_t { kCount, kWeight, kWeightedCount };
  static constexpr int64_t kNone = -1;

  /// A token's number is its position in the pool, and also names the trie's node for it alone.
  NgramCounter(const Node& node, const Tensor& pool)
      : mode_(static_cast<Mode>(node.choice("mode", {"TF", "IDF", "TFIDF"}))),
        shortest_(node.integer("min_gram_length")),
        longest_(node.integer("max_gram_length")),
        skips_(node.integer("max_skip_count")),
        weights_(mode_ == Mode::kCount ? Floats() : node.floats("weights")),
        index_(pool),
        columns_(node.ints("ngram_indexes")),
        ngrams_(pool.size() + 1, kNone) {
    require(shortest_ >= 1 && shortest_ <= longest_,
            "expected the n-grams' lengths to be positive and in order, got {} and {}", shortest_,
            longest_);
    require(skips_ >= 0, "expected 'max_skip_count' not to be negative, got {}", skips_);
    require(!columns_.empty() && std::ranges::min(columns_) >= 0 &&
                std::ranges::max(columns_) < INT32_MAX,
            "expected 'ngram_indexes' to list the output's columns");
    width_ = std::ranges::max(columns_) + 1;
    require(weights_.empty() || weights_.size() == columns_.size(),
            "expected a weight for each of the {} n-grams, got {}", columns_.size(),
            weights_.size());
    add_pool(index_.find(pool), node.ints("ngram_counts"));
  }

  void add_pool(const Ints& tokens, const Ints& starts) {
    int64_t ngram = 0;
    for (int64_t length = 1; length <= std::ssize(starts); ++length) {
      const int64_t begin = starts[length - 1];
      const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(tokens);
      require(
          0 <= begin && begin <= end && end <= std::ssize(tokens) && (end - begin) % length == 0,
          "expected 'ngram_counts' to cut the pool of {} into whole n-grams, got {}", tokens.size(),
          starts);
      for (int64_t i = begin; i < end; i += length, ++ngram) {
        require(ngram < std::ssize(columns_),
                "expected 'ngram_indexes' to cover the pool, got {} entries", columns_.size());
        if (length >= shortest_ && length <= longest_) add_ngram(&tokens[i], length, ngram);
      }
    }
  }

  static uint64_t edge(int64_t node, int64_t token) {
    return static_cast<uint64_t>(node) << 32 | static_cast<uint64_t>(token);
  }

  void add_ngram(const int64_t* tokens, int64_t length, int64_t ngram) {
    int64_t node = tokens[0];
    for (int64_t i = 1; i < length; ++i) {
      const auto [it, added] = children_.try_emplace(edge(node, tokens[i]), std::ssize(ngrams_));
      if (added) ngrams_.push_back(kNone);
      node = it->second;
    }
    require(ngrams_[node] == kNone, "n-gram {} of the pool repeats an earlier one", ngram);
    ngrams_[node] = ngram;
  }

  /// Lists the position in the pool of each n-gram that occurs, as often as it does.
  void find_ngrams(const Ints& tokens, Ints& found) const {
    found.clear();
    const int64_t length = std::ssize(tokens);
    const auto note = [&](int64_t node) {
      if (ngrams_[node] != kNone) found.push_back(ngrams_[node]);
    };
    for (int64_t first = 0; first < length; ++first) {
      if (tokens[first] == index_.size()) continue;
      note(tokens[first]);
      if (children_.empty()) continue;
      for (int64_t step = 1; step - 1 <= skips_ && first + step < length; ++step) {
        int64_t node = tokens[first];
        for (int64_t i = first + step; i < length; i += step) {
          const auto child = children_.find(edge(node, tokens[i]));
          if (child == children_.end()) break;
          node = child->second;
          note(node);
        }
      }
    }
  }

  void weigh(const Ints& found, float* row) const {
    std::fill_n(row, width_, 0.0F);
    for (const int64_t ngram : found) {
      const float weight = weights_.empty() ? 1 : weights_[ngram];
      float& cell = row[columns_[ngram]];
      cell = mode_ == Mode::kWeight ? weight : cell + weight;
    }
  }

  Mode mode_;
  int64_t shortest_;
  int64_t longest_;
  int64_t skips_;
  int64_t width_ = 0;
  Floats weights_;
  KeyIndex index_;
  Ints columns_;  ///< Holds the output column of each n-gram.
  Ints ngrams_;   ///< Holds, for each node of the trie, the n-gram that ends there.
  std::unordered_map<uint64_t, int64_t> children_;
};

bool strings_or_integers(const Node& node) {
  const DType dtype = node.input(0)->dtype();
  return dtype == DType::kString || dtype == DType::kInt32 || dtype == DType::kInt64;
}

}  // namespace

void add_ngrams(KernelTable& table) {
  table.add_factory("TfIdfVectorizer", strings_or_integers, kernel_of<NgramCounter>);
}

}  // namespace onward::cpu
