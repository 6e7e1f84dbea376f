#include "frontend/plug_ins/operators.h"

#include "base/system/path.h"
#include "base/system/shared_library.h"
#include "runtime/run.h"

namespace onward::frontend {
namespace {

class HostCall : public OnwardCall {
 public:
  explicit HostCall(const DynamicCall& call)
      : OnwardCall{sizeof(OnwardCall),
                   call.inputs.size(),
                   call.node.outputs().size(),
                   entry<&HostCall::get_input>,
                   entry<&HostCall::make_output>,
                   entry<&HostCall::get_attribute>,
                   entry<&HostCall::share>,
                   entry<&HostCall::write_log>,
                   entry<&HostCall::report>},
        call_(call),
        outputs_(output_count) {}

  std::vector<Tensor> results() && {
    state_.finish();
    return std::move(outputs_);
  }

 private:
  template <auto kMethod, class Result, class... Args>
  static Result entry(OnwardCall* table, Args... arguments) noexcept {
    auto& self = *static_cast<HostCall*>(table);
    return self.state_.guarded([&] { return (self.*kMethod)(arguments...); });
  }

  const OnwardArray* get_input(size_t i) {
    return call_.has(i) ? state_.lend(call_.tensor(i)) : nullptr;
  }

  const OnwardArray* make_output(size_t i, const int64_t* shape, size_t rank) {
    require(i < output_count, "it made output {}, but the node has only {}", i, output_count);
    require(rank <= kMaxRank && (rank == 0 || shape != nullptr),
            "expected a shape of at most {} sizes for output {}", kMaxRank, i);
    return state_.lend(outputs_[i] =
                           call_.allocate(call_.node.output(i)->dtype(), {shape, shape + rank}));
  }

  const OnwardArray* get_attribute(const char* name) {
    return name != nullptr ? state_.lend(find_attribute(call_.node.attributes(), name)) : nullptr;
  }

  int share(size_t count, double cycles, CCall::Body body, void* data) {
    return state_.share(call_.run.team(), count, cycles, body, data);
  }

  void write_log(OnwardSeverity severity, const char* message) {
    call_.run.logger().write(severity_numbered(severity), "{}: {}", call_.node.describe(),
                             message != nullptr ? message : "");
  }

  void report(const char* message) { state_.report(message); }

  const DynamicCall& call_;
  CCall state_;
  std::vector<Tensor> outputs_;
};

}  // namespace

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
  const SharedLibrary loaded(library);
  const auto next = loaded.find<decltype(onward_operator_v1)>("onward_operator_v1");
  require(next != nullptr,
          "'{}' does not define onward_operator_v1, or onnxruntime's RegisterCustomOps; see "
          "onward/operator.h",
          to_utf8(library));
  std::vector<UserOperator> operators;
  std::set<std::string> names;
  while (const OnwardOperator* table = next(operators.size())) {
    operators.push_back(adopt_operator(*table));
    require(names.insert(operators.back().full_name()).second,
            "'{}' gives {} twice; onward_operator_v1 must give NULL after the last",
            to_utf8(library), operators.back().full_name());
  }
  return operators;
}

}  // namespace onward::frontend
