#include "graph/op.h"

#include "base/error.h"

namespace onward {

std::string_view OpDef::domain() const {
  const size_t dot = name.rfind('.');
  return std::string_view(name).substr(0, dot == std::string::npos ? 0 : dot);
}

std::string_view OpDef::short_name() const {
  return std::string_view(name).substr(name.rfind('.') + 1);
}

void OpRegistry::add(OpDef op) {
  require(find(op.name) == nullptr, "the operator {} is already defined", op.name);
  std::string name = op.name;
  ops_.emplace(std::move(name), std::move(op));
}

const OpDef* OpRegistry::find(std::string_view name) const {
  if (const auto it = ops_.find(name); it != ops_.end()) return &it->second;
  return base_ ? base_->find(name) : nullptr;
}

const OpDef& OpRegistry::get(std::string_view name) const {
  const OpDef* op = find(name);
  if (op == nullptr) fail(ErrorCode::kNotImplemented, "there is no operator {}", name);
  return *op;
}

std::vector<const OpDef*> OpRegistry::list() const {
  std::vector<const OpDef*> ops = base_ ? base_->list() : std::vector<const OpDef*>();
  for (const auto& entry : ops_) ops.push_back(&entry.second);
  return ops;
}

}  // namespace onward
