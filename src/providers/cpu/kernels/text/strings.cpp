// Joining, splitting, matching and normalizing strings.

#include <unordered_set>

#include "providers/cpu/compute/text/regex.h"
#include "providers/cpu/kernels/class_kernel.h"
#include "runtime/run.h"

namespace onward::cpu {
namespace {

using Pieces = std::vector<std::string_view>;

constexpr double kStringCycles = 100;

Launch string_concat(Setup& s) {
  const Shape shape = s.out_shape();
  const std::array strides = {broadcast_strides(s.shape(0), std::ssize(shape)),
                              broadcast_strides(s.shape(1), std::ssize(shape))};
  return [shape, strides](const Call& call) {
    auto* y = call.out<std::string>();
    Ints index(shape.size());
    const auto part = [&](size_t input) -> const std::string& {
      int64_t offset = 0;
      for (size_t axis = 0; axis < index.size(); ++axis)
        offset += index[axis] * strides[input][axis];
      return call.in<std::string>(input)[offset];
    };
    do {
      *y++ = part(0) + part(1);
    } while (next_index(index, shape));
  };
}

/// Calls `cut` on each string of the first input.
template <class Cut>
std::vector<Pieces> cut_each(const DynamicCall& call, const Cut& cut) {
  const auto strings = call.tensor(0).span<const std::string>();
  double bytes = 0;
  for (const std::string& string : strings) bytes += static_cast<double>(string.size());
  const double cycles = kStringCycles + 10 * bytes / static_cast<double>(strings.size() + 1);
  std::vector<Pieces> rows(strings.size());
  call.run.team().for_ranges(std::ssize(rows), cycles, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) rows[i] = cut(strings[i]);
  });
  return rows;
}

/// Returns the first input's shape, with an axis that holds the longest row.
Tensor padded(const DynamicCall& call, const std::vector<Pieces>& rows,
              const std::string& padding) {
  size_t width = 0;
  for (const Pieces& row : rows) width = std::max(width, row.size());
  Shape shape = call.tensor(0).shape();
  shape.push_back(static_cast<int64_t>(width));
  Tensor result = call.allocate(DType::kString, std::move(shape));
  const auto cycles = static_cast<double>(20 * width);
  call.run.team().for_ranges(std::ssize(rows), cycles, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      std::string* row = result.data<std::string>() + i * width;
      std::ranges::copy(rows[i], row);
      if (!padding.empty()) std::fill(row + rows[i].size(), row + width, padding);
    }
  });
  return result;
}

/// Room for this many saves most strings from growing their list.
constexpr size_t kUsualPieces = 16;

Pieces split_at_spaces(std::string_view rest, size_t most) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  rest = rest.substr(0, rest.find_last_not_of(kSpaces) + 1);
  Pieces pieces;
  pieces.reserve(std::min(rest.size() / 4 + 1, kUsualPieces));
  while (!rest.empty()) {
    rest.remove_prefix(rest.find_first_not_of(kSpaces));
    const size_t end = pieces.size() < most ? rest.find_first_of(kSpaces) : rest.size();
    rest.remove_prefix(pieces.emplace_back(rest.substr(0, end)).size());
  }
  return pieces;
}

/// An empty string has no pieces, as in onnxruntime.
Pieces split_at(std::string_view delimiter, std::string_view rest, size_t most) {
  if (rest.empty()) return {};
  Pieces pieces;
  pieces.reserve(std::min(rest.size() / 4 + 1, kUsualPieces));
  while (true) {
    const size_t end = pieces.size() < most ? rest.find(delimiter) : std::string_view::npos;
    pieces.push_back(rest.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    rest.remove_prefix(end + delimiter.size());
  }
}

std::vector<Datum> string_split(const DynamicCall& call) {
  const std::string& delimiter = call.node.string("delimiter");
  // A negative limit is none, as in Python.
  const auto most =
      static_cast<size_t>(call.node.has("maxsplit") ? call.node.integer("maxsplit") : -1);
  const std::vector<Pieces> rows = cut_each(call, [&](std::string_view string) {
    return delimiter.empty() ? split_at_spaces(string, most) : split_at(delimiter, string, most);
  });
  const Tensor counts = call.allocate(DType::kInt64, call.tensor(0).shape());
  std::ranges::transform(rows, counts.data<int64_t>(), [](auto& row) { return std::ssize(row); });
  return {padded(call, rows, {}), counts};
}

class Normalizer {
 public:
  explicit Normalizer(const Node& node)
      : change_(static_cast<Change>(node.choice("case_change_action", {"NONE", "LOWER", "UPPER"}))),
        minds_case_(node.flag("is_case_sensitive")) {
    for (const std::string& word : node.strings("stopwords")) stopwords_.insert(comparable(word));
    const std::string& locale = node.string("locale");
    const std::string language = locale.substr(0, locale.find_first_of("_-."));
    if (language == "tr" || language == "az") {
      fail(ErrorCode::kNotImplemented, "the letter cases of the locale '{}' are not supported",
           locale);
    }
  }

  std::vector<Datum> run(const DynamicCall& call) const {
    Shape shape = call.tensor(0).shape();
    require(shape.size() == 1 || (shape.size() == 2 && shape[0] == 1),
            "expected shape [C] or [1, C], got {}", shape);
    Strings kept;
    kept.reserve(shape.back());
    for (const std::string& word : call.tensor(0).span<std::string>()) {
      if (stopwords_.empty() || !stopwords_.contains(comparable(word)))
        kept.push_back(changed(word));
    }
    // When nothing is left, ONNX asks for one empty string.
    shape.back() = std::max<int64_t>(std::ssize(kept), 1);
    const Tensor result = call.allocate(DType::kString, std::move(shape));
    std::ranges::move(kept, result.data<std::string>());
    return {result};
  }

 private:
  enum class Change : uint8_t { kNone, kLower, kUpper };

  std::string comparable(const std::string& word) const {
    return minds_case_ ? word : to_lower(word);
  }
  std::string changed(const std::string& word) const {
    if (change_ == Change::kNone) return word;
    return change_ == Change::kLower ? to_lower(word) : to_upper(word);
  }

  Change change_;
  bool minds_case_;
  std::unordered_set<std::string> stopwords_;
};

class FullMatch {
 public:
  explicit FullMatch(const Node& node) : regex_(node.string("pattern")) {}

  Launch prepare(Setup& s) const {
    return [this, count = s.size()](const Call& call) {
      call.team().for_ranges(count, kStringCycles, [&](int64_t i, int64_t end) {
        for (; i < end; ++i) call.out<bool>()[i] = regex_.matches_whole(call.in<std::string>(0)[i]);
      });
    };
  }

 private:
  Regex regex_;
};

class Tokenizer {
 public:
  explicit Tokenizer(const Node& node)
      : marks_(node.flag("mark")),
        least_(node.integer("mincharnum")),
        padding_(node.string("pad_value")) {
    require(least_ > 0, "expected 'mincharnum' to be positive, got {}", least_);
    const Strings& separators = node.strings("separators");
    if (separators.empty() ? node.string("tokenexp") == "." : separators == Strings{""}) {
      require(least_ == 1, "expected 'mincharnum' to be 1 for single characters, got {}", least_);
      token_.emplace("(?s).");
    } else if (separators.empty()) {
      token_.emplace(node.string("tokenexp"));
    } else {
      separators_ = std::vector<Regex>(separators.begin(), separators.end());
    }
  }

  std::vector<Datum> run(const DynamicCall& call) const {
    std::vector<Pieces> rows = cut_each(call, [&](std::string_view string) {
      return token_ ? matches(*token_, string) : separated(string);
    });
    if (marks_ && !std::ranges::all_of(rows, &Pieces::empty)) {
      for (Pieces& row : rows) {
        row.insert(row.begin(), "\x02");
        row.emplace_back("\x03");
      }
    }
    return {padded(call, rows, padding_)};
  }

 private:
  bool is_long_enough(std::string_view token) const {
    return least_ == 1 ? !token.empty() : count_characters(token) >= static_cast<size_t>(least_);
  }

  Pieces matches(const Regex& regex, std::string_view string) const {
    Pieces tokens;
    Regex::Search search(regex, string);
    size_t position = 0;
    while (const auto match = search.find(position)) {
      position = match->data() - string.data();
      if (position == string.size()) break;
      if (is_long_enough(*match)) {
        position += tokens.emplace_back(*match).size();
      } else {
        decode_utf8(string, position);
      }
    }
    return tokens;
  }

  /// An empty match takes the character after it for the separator, as in onnxruntime.
  void separate(const Regex& separator, std::string_view string, Pieces& tokens) const {
    Regex::Search search(separator, string);
    for (size_t position = 0; position < string.size();) {
      const std::string_view match = search.find(position).value_or(string.substr(string.size()));
      const size_t end = match.data() - string.data();
      const std::string_view token = string.substr(position, end - position);
      if (is_long_enough(token)) tokens.push_back(token);
      position = end + match.size();
      if (match.empty() && position < string.size()) decode_utf8(string, position);
    }
  }

  Pieces separated(std::string_view string) const {
    Pieces tokens = {string};
    for (const Regex& separator : separators_) {
      for (const std::string_view piece : std::exchange(tokens, {})) {
        separate(separator, piece, tokens);
      }
    }
    return tokens;
  }

  bool marks_;
  int64_t least_;
  std::string padding_;
  std::optional<Regex> token_;
  std::vector<Regex> separators_;
};

}  // namespace

void add_strings(KernelTable& table) {
  table.add("StringConcat", any_type, string_concat);
  table.add("StringSplit", any_type, string_split);
  table.add_factory("StringNormalizer", any_type, kernel_of<Normalizer>);
  table.add_factory("RegexFullMatch", any_type, kernel_of<FullMatch>);
  table.add_factory("com.microsoft.Tokenizer", any_type, kernel_of<Tokenizer>);
}

}  // namespace onward::cpu
