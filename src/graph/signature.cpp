#include "graph/signature.h"

#include <array>

#include "base/error.h"

namespace onward {
namespace {

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

bool satisfies(DType dtype, std::string_view constraint) {
  if (constraint.empty() || constraint == "any") return true;
  if (constraint == "float") return is_float(dtype);
  if (constraint == "int") return is_integer(dtype);
  if (constraint == "number") return is_float(dtype) || is_integer(dtype);
  if (constraint == "index") return dtype == DType::kInt32 || dtype == DType::kInt64;
  return to_string(dtype) == constraint;
}

std::string_view describe(std::string_view constraint) {
  if (constraint == "float") return "a floating-point type";
  if (constraint == "int") return "an integer type";
  if (constraint == "number") return "a numeric type";
  if (constraint == "index") return "int32 or int64";
  return constraint;
}

}  // namespace

Signature::Signature(const char* text) {
  const std::string_view whole = text;
  const size_t arrow = whole.find("->");
  inputs_ = parse_list(whole.substr(0, arrow));
  outputs_ = parse_list(whole.substr(arrow + 2));
}

std::vector<Signature::Parameter> Signature::parse_list(std::string_view text) {
  std::vector<Parameter> list;
  while (text.find_first_not_of(' ') != std::string_view::npos) {
    std::string_view word = text.substr(0, text.find(','));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    take_prefix(word, " ");
    take_suffix(word, " ");
    Parameter& parameter = list.emplace_back();
    parameter.decides_shape = take_prefix(word, "#");
    parameter.is_read_by_host = parameter.decides_shape || take_prefix(word, "@");
    parameter.variadic = take_suffix(word, "...");
    parameter.optional = take_suffix(word, "?");
    parameter.sequence = take_prefix(word, "[") && take_suffix(word, "]");
    if (word[0] >= 'A' && word[0] <= 'Z') {
      parameter.variable = word[0];
      word.remove_prefix(1);
      take_prefix(word, ":");
    }
    parameter.constraint = word;
  }
  return list;
}

const Signature::Parameter* Signature::parameter(const std::vector<Parameter>& list, size_t i) {
  if (i < list.size()) return &list[i];
  return !list.empty() && list.back().variadic ? &list.back() : nullptr;
}

bool Signature::decides_shape(size_t i) const {
  const Parameter* input = parameter(inputs_, i);
  return input != nullptr && input->decides_shape;
}

bool Signature::is_read_by_host(size_t i) const {
  const Parameter* input = parameter(inputs_, i);
  return input != nullptr && input->is_read_by_host;
}

void Signature::apply(std::span<const Facts* const> inputs, std::span<Facts> outputs) const {
  std::array<DType, 26> variables{};
  for (size_t i = 0; i < std::max(inputs.size(), inputs_.size()); ++i) {
    const Parameter* expected = parameter(inputs_, i);
    require(expected != nullptr, "expected at most {} inputs, got {}", inputs_.size(),
            inputs.size());
    if (i >= inputs.size() || inputs[i] == nullptr) {
      require(expected->optional, "input {} is required, but missing", i);
      continue;
    }
    if (expected->constraint == "*") continue;
    const Type& type = inputs[i]->type;
    require(type.kind == (expected->sequence ? Kind::kSequence : Kind::kTensor),
            "expected input {} to be a {}, got {}", i, expected->sequence ? "sequence" : "tensor",
            type);
    require(satisfies(type.dtype, expected->constraint), "expected input {} to have {}, got {}", i,
            describe(expected->constraint), type.dtype);
    if (expected->variable == 0) continue;
    DType& bound = variables[expected->variable - 'A'];
    if (bound == DType::kUndefined) bound = type.dtype;
    require(bound == type.dtype, "expected input {} to be {} like the earlier ones, got {}", i,
            bound, type.dtype);
  }
  require(!outputs.empty() || outputs_[0].optional, "expected an output, got none");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Parameter* given = parameter(outputs_, i);
    require(given != nullptr, "expected at most {} outputs, got {}", outputs_.size(),
            outputs.size());
    outputs[i].type = {given->variable != 0
                           ? variables[given->variable - 'A']
                           : dtype_named(given->constraint).value_or(DType::kUndefined),
                       given->sequence ? Kind::kSequence : Kind::kTensor};
  }
}

}  // namespace onward
