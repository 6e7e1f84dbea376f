#include "frontend/c_operators.h"

#include <deque>

#include "base/os.h"
#include "runtime/run.h"

namespace onward::frontend {
namespace {

/// The engine's side of an OnwardCall. No exception may cross the operator's code, so the first is
/// kept until that returns.
class HostCall : public OnwardCall {
 public:
  explicit HostCall(const DynamicCall& call)
      : OnwardCall{sizeof(OnwardCall),
                   call.inputs.size(),
                   call.node.outputs().size(),
                   entry<&HostCall::get_input>,
                   entry<&HostCall::make_output>,
                   entry<&HostCall::get_attribute>,
                   share,
                   entry<&HostCall::write_log>,
                   entry<&HostCall::report>},
        call_(call),
        outputs_(output_count) {}

  std::vector<Tensor> results() && {
    if (error_) std::rethrow_exception(error_);
    return std::move(outputs_);
  }

 private:
  template <auto kMethod, class Result, class... Args>
  static Result entry(OnwardCall* table, Args... arguments) noexcept {
    auto& self = *static_cast<HostCall*>(table);
    try {
      return (self.*kMethod)(arguments...);
    } catch (...) {
      if (!self.error_) self.error_ = std::current_exception();
      return Result();
    }
  }

  const OnwardArray* lend(const Tensor& tensor) {
    require(tensor.dtype() != DType::kString,
            "an operator in C or C++ cannot handle tensors of strings; write it in Python");
    return &arrays_.emplace_back(as_array(lent_.emplace_back(tensor)));
  }

  const OnwardArray* get_input(size_t i) { return call_.has(i) ? lend(call_.tensor(i)) : nullptr; }

  const OnwardArray* make_output(size_t i, const int64_t* shape, size_t rank) {
    require(i < output_count, "it made output {}, but the node has only {}", i, output_count);
    require(rank <= kMaxRank && (rank == 0 || shape != nullptr),
            "expected a shape of at most {} sizes for output {}", kMaxRank, i);
    return lend(outputs_[i] = call_.allocate(call_.node.output(i)->dtype(), {shape, shape + rank}));
  }

  const OnwardArray* get_attribute(const char* name) {
    const Attribute* found =
        name != nullptr ? find_attribute(call_.node.attributes(), name) : nullptr;
    if (found == nullptr || !found->has_value()) return nullptr;
    const auto as_tensor = [&]<class T>(const T& value) -> Tensor {
      if constexpr (std::is_arithmetic_v<T>)
        return Tensor::scalar(value);
      else if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, Floats>)
        return Tensor::of(value);
      else if constexpr (std::is_same_v<T, std::string>)
        return Tensor::borrow(DType::kUInt8, {std::ssize(value)}, value.c_str());
      else if constexpr (std::is_same_v<T, Tensor>)
        return value;
      else
        onward::fail(
            ErrorCode::kNotImplemented,
            "an operator in C or C++ cannot read '{}', which is a list of strings or a type", name);
    };
    return lend(std::visit(as_tensor, found->content));
  }

  using Body = void (*)(void*, size_t, size_t);

  bool share_all(size_t count, double cycles, Body body, void* data) {
    require(body != nullptr && count <= INT64_MAX / 2 && cycles >= 0,
            "expected parallel_for to get a body, a count and a cost");
    call_.run.team().for_ranges(static_cast<int64_t>(count), cycles,
                                [&](int64_t begin, int64_t end) { body(data, begin, end); });
    return true;
  }
  static int share(OnwardCall* table, size_t count, double cycles, Body body, void* data) {
    return entry<&HostCall::share_all, bool>(table, count, cycles, body, data) ? 0 : 1;
  }

  void write_log(OnwardSeverity severity, const char* message) {
    call_.run.logger().write(severity_numbered(severity), "{}: {}", call_.node.describe(),
                             message != nullptr ? message : "");
  }

  void report(const char* message) {
    onward::fail(ErrorCode::kFail, "{}", message != nullptr ? message : "it failed");
  }

  const DynamicCall& call_;
  std::vector<Tensor> outputs_;
  std::deque<Tensor> lent_;
  std::deque<OnwardArray> arrays_;
  std::exception_ptr error_;
};

}  // namespace

OnwardArray as_array(const Tensor& tensor) {
  return {static_cast<OnwardType>(tensor.dtype()), tensor.shape().size(), tensor.shape().data(),
          static_cast<size_t>(tensor.size()),
          tensor.dtype() != DType::kString ? tensor.bytes() : nullptr};
}

UserOperator adopt_operator(const OnwardOperator& table) {
  require(table.struct_size >= sizeof(OnwardOperator),
          "expected the operator's struct_size to be sizeof(OnwardOperator), got {}",
          table.struct_size);
  const std::shared_ptr<void> data(table.data, [release = table.release](void* own) {
    if (release != nullptr) release(own);
  });
  require(table.domain != nullptr && table.name != nullptr && table.compute != nullptr &&
              (table.output_types != nullptr || table.output_type_count == 0),
          "expected the operator to have a domain, a name, a compute function and the output types "
          "that it counts");
  std::vector<DType> types;
  for (const OnwardType type : std::span(table.output_types, table.output_type_count)) {
    types.push_back(type == ONWARD_UNDEFINED ? DType::kUndefined : dtype_from_onnx(type));
  }
  return {table.domain, table.name, types, table.keeps_shape != 0,
          [data, compute = table.compute](const DynamicCall& call) {
            HostCall host(call);
            compute(data.get(), &host);
            return std::move(host).results();
          }};
}

std::vector<UserOperator> load_operators(const std::filesystem::path& library) {
  const os::Library loaded(library);
  const auto next =
      reinterpret_cast<decltype(&onward_operator_v1)>(loaded.find("onward_operator_v1"));
  if (next == nullptr && loaded.find("RegisterCustomOps") != nullptr) {
    fail(ErrorCode::kNotImplemented,
         "'{}' was built for onnxruntime's C API; port its operators to onward/operator.h",
         library.string());
  }
  require(next != nullptr, "'{}' does not define onward_operator_v1; see onward/operator.h",
          library.string());
  std::vector<UserOperator> operators;
  std::set<std::string> names;
  while (const OnwardOperator* table = next(operators.size())) {
    operators.push_back(adopt_operator(*table));
    require(names.insert(operators.back().full_name()).second,
            "'{}' gives {} twice; onward_operator_v1 must give NULL after the last",
            library.string(), operators.back().full_name());
  }
  return operators;
}

}  // namespace onward::frontend
