#include "onnx/expression.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace onward::onnx {
namespace {

constexpr int kMaxDepth = 64;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : text_(text) {}

  Expression whole() {
    Expression result = expression(0);
    if (peek() != '\0' || at_ < text_.size()) expected("the end");
    return result;
  }

 private:
  struct Number {
    double value;
    std::optional<int64_t> integer;
  };

  [[noreturn]] void expected(std::string_view what) const {
    fail(ErrorCode::kInvalidArgument, "expected {} at character {} of '{}'", what, at_ + 1, text_);
  }

  char peek() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool take(char c) {
    if (peek() != c) return false;
    ++at_;
    return true;
  }

  /// Calls `item` for each of a list that commas part and `close` ends.
  template <class Item>
  void list(char close, const Item& item) {
    if (take(close)) return;
    do item();
    while (take(','));
    if (!take(close)) expected(text("',' or '{}'", close));
  }

  std::string name() {
    const size_t start = at_;
    while (at_ < text_.size() &&
           (is_letter(text_[at_]) || is_digit(text_[at_]) || text_[at_] == '.'))
      ++at_;
    return std::string(text_.substr(start, at_ - start));
  }

  Number number() {
    peek();
    const char* start = text_.data() + at_;
    double value = 0;
    const auto [end, error] = std::from_chars(start, text_.data() + text_.size(), value);
    if (error != std::errc()) expected("a name or a number");
    at_ += end - start;
    int64_t integer = 0;
    const auto whole = std::from_chars(start, end, integer);
    return {value,
            whole.ec == std::errc() && whole.ptr == end ? std::optional(integer) : std::nullopt};
  }

  std::string quoted() {
    const size_t end = text_.find(text_[at_], at_ + 1);
    if (end == std::string_view::npos) expected("a string that ends");
    const size_t start = std::exchange(at_, end + 1) + 1;
    return std::string(text_.substr(start, end - start));
  }

  Expression::Setting setting(const std::string& key) {
    if (is_letter(peek())) return {key.c_str(), name()};
    if (peek() == '"' || peek() == '\'') return {{key, quoted()}, ""};
    if (!take('[')) {
      const Number n = number();
      return {n.integer ? Attribute(key, *n.integer) : Attribute(key, n.value), ""};
    }
    Ints integers;
    Floats floats;
    list(']', [&] {
      const Number n = number();
      floats.push_back(static_cast<float>(n.value));
      if (n.integer) integers.push_back(*n.integer);
    });
    return {integers.size() == floats.size() ? Attribute(key, integers) : Attribute(key, floats),
            ""};
  }

  Expression expression(int depth) {
    if (depth > kMaxDepth) expected(text("at most {} levels of calls", kMaxDepth));
    if (!is_letter(peek())) return {.form = Expression::Form::kNumber, .number = number().value};
    Expression result = {Expression::Form::kVariable, name()};
    if (!take('(')) return result;
    result.form = Expression::Form::kCall;
    list(')', [&] {
      Expression input = expression(depth + 1);
      if (input.form == Expression::Form::kVariable && take('=')) {
        result.settings.push_back(setting(input.name));
      } else {
        result.inputs.push_back(std::move(input));
      }
    });
    return result;
  }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

Expression parse_expression(std::string_view text) { return ExpressionParser(text).whole(); }

}  // namespace onward::onnx
