#include "runtime/user_operators.h"

#include <climits>

#include "graph/model.h"

namespace onward {
namespace {

OpDef definition_of(const UserOperator& user, int64_t opset) {
  require(!user.name.empty() && user.name.find('.') == std::string::npos,
          "expected an operator's name, with no dot, got '{}'; the domain is given apart",
          user.name);
  require(!user.full_name().starts_with("onward."),
          "the domain '{}' is Onward's own; choose another", user.domain);
  OpDef op = {.name = user.full_name(),
              .since = static_cast<int>(std::clamp<int64_t>(opset, 1, INT_MAX)),
              .signature = "any?... -> *...",
              .traits = kDynamic | kEffect | kAnyAttributes | kAnyRank};
  op.types = [types = user.output_types](Inference& c) {
    require(types.empty() || c.output_count() == types.size(),
            "expected the {} outputs that it was registered with, got {}", types.size(),
            c.output_count());
    for (size_t i = 0; i < c.output_count(); ++i) {
      const bool is_given = i < types.size() && types[i] != DType::kUndefined;
      require(is_given || c.has(0),
              "it has no first input to take a type from; register it with output types");
      c.out(i).type.dtype = is_given ? types[i] : c.dtype(0);
    }
  };
  if (user.reads_declared_types) op.attributes = {kDeclaredTypes};
  if (user.infer_types) op.types = user.infer_types;
  if (!user.keeps_shape) return op;
  op.shapes = [](Inference& c) {
    require(c.has(0), "it has no first input to take a shape from");
    for (size_t i = 0; i < c.output_count(); ++i) c.out(i).shape = c.in(0).shape;
  };
  return op;
}

std::vector<Datum> compute_and_check(const UserOperator& user, const UserOperator::Compute& compute,
                                     const DynamicCall& call) {
  const std::vector<Tensor> results = compute(call);
  const Values& outputs = call.node.outputs();
  if (results.size() != outputs.size())
    fail(ErrorCode::kFail, "expected it to give {} outputs, got {}", outputs.size(),
         results.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (results[i].dtype() == DType::kUndefined)
      fail(ErrorCode::kFail, "it did not make output {}", i);
    if (results[i].dtype() != outputs[i]->dtype()) {
      fail(ErrorCode::kFail,
           "expected output {} to be {}, got {}; convert it, or register the operator with that "
           "type",
           i, outputs[i]->dtype(), results[i].dtype());
    }
    if (user.keeps_shape && results[i].shape() != call.tensor(0).shape()) {
      fail(ErrorCode::kFail, "expected output {} to keep the shape {}, as registered, got {}", i,
           call.tensor(0).shape(), results[i].shape());
    }
  }
  return {results.begin(), results.end()};
}

class UserProvider final : public Provider {
 public:
  UserProvider(const std::vector<UserOperator>& operators, UserContext context)
      : context_(std::move(context)) {
    for (const UserOperator& user : operators) operators_.emplace(user.full_name(), user);
  }

  std::string_view name() const override { return "UserOperators"; }
  std::shared_ptr<Device> device() const override { return host_device(); }
  ProviderFeatures features() const override { return {.takes_parts = false, .is_internal = true}; }
  bool claims(const Node& node) const override { return operators_.contains(node.op().name); }

  Kernel kernel(const Node& node) const override {
    const UserOperator& user = operators_.at(node.op().name);
    const UserOperator::Compute compute =
        user.prepare ? user.prepare(node, context_) : user.compute;
    return {.run_dynamic = [&user, compute](const DynamicCall& call) {
      return compute_and_check(user, compute, call);
    }};
  }

 private:
  std::map<std::string, UserOperator> operators_;
  UserContext context_;
};

}  // namespace

std::shared_ptr<const OpRegistry> with_user_operators(
    std::shared_ptr<const OpRegistry> ops, const std::vector<UserOperator>& operators,
    const std::map<std::string, int64_t>& opsets) {
  auto extended = std::make_shared<OpRegistry>(std::move(ops));
  for (const UserOperator& user : operators) {
    require(extended->find(user.full_name()) == nullptr,
            "the operator {} exists already; give yours a domain of its own, and a rewrite that "
            "leads to it",
            user.full_name());
    const auto opset = opsets.find(user.domain);
    extended->add(definition_of(user, opset != opsets.end() ? opset->second : 1));
  }
  return extended;
}

std::shared_ptr<const Provider> user_operator_provider(const std::vector<UserOperator>& operators,
                                                       UserContext context) {
  return std::make_shared<UserProvider>(operators, std::move(context));
}

}  // namespace onward
