#include "ort_api/kernels/custom_operators.h"

#include <algorithm>

#include "base/system/path.h"
#include "frontend/plug_ins/operators.h"
#include "onnx/messages.h"
#include "ort_api/kernels/kernel_context.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

/// This is what a custom operator declares of its inputs, or of its outputs.
struct Formals {
  /// kUndefined stands for any type.
  std::vector<DType> types;
  std::vector<OrtCustomOp::Characteristic> kinds;
  /// These two concern the last one, if that is variadic.
  size_t least_repeats = 1;
  bool is_homogeneous = true;

  bool is_variadic() const { return !kinds.empty() && kinds.back() == INPUT_OUTPUT_VARIADIC; }
  /// Returns the formal that a node's operand `i` stands for.
  size_t formal_of(size_t i) const { return std::min(i, types.size() - 1); }

  void require_count(size_t count, std::string_view what) const {
    size_t least = kinds.size();
    while (least > 0 && kinds[least - 1] == INPUT_OUTPUT_OPTIONAL) --least;
    if (is_variadic()) least += least_repeats - 1;
    require(count >= least, "expected at least {} {}s, got {}", least, what, count);
    require(count <= kinds.size() || is_variadic(), "expected at most {} {}s, got {}", kinds.size(),
            what, count);
  }
};

/// Several of these may share a name, and differ in their types or their opsets.
struct Overload {
  const OrtCustomOp* table;
  Formals inputs;
  Formals outputs;
  int first_opset = 1;
};
using Overloads = std::vector<Overload>;

Formals formals_of(const OrtCustomOp& op, bool are_inputs) {
  Formals formals;
  const size_t count = (are_inputs ? op.GetInputTypeCount : op.GetOutputTypeCount)(&op);
  for (size_t i = 0; i < count; ++i) {
    require(!formals.is_variadic(), "Only the last {} to a custom op may be marked variadic.",
            are_inputs ? "input" : "output");
    formals.types.push_back(
        dtype_or_undefined((are_inputs ? op.GetInputType : op.GetOutputType)(&op, i)));
    const auto kind_of = op.version < 8 ? nullptr
                         : are_inputs   ? op.GetInputCharacteristic
                                        : op.GetOutputCharacteristic;
    formals.kinds.push_back(kind_of != nullptr ? kind_of(&op, i) : INPUT_OUTPUT_REQUIRED);
  }
  if (!formals.is_variadic() || op.version < 14) return formals;
  const int least = (are_inputs ? op.GetVariadicInputMinArity : op.GetVariadicOutputMinArity)(&op);
  formals.least_repeats = std::max(least, 0);
  formals.is_homogeneous =
      (are_inputs ? op.GetVariadicInputHomogeneity : op.GetVariadicOutputHomogeneity)(&op) != 0;
  return formals;
}

void add_overload(Overloads& overloads, const OrtCustomOp& op) {
  require(
      op.version <= kNewestVersion,
      "it is for version {} of onnxruntime's API, and this Onward has version {}; upgrade Onward",
      op.version, kNewestVersion);
  Overload added = {&op, formals_of(op, true), formals_of(op, false)};
  if (op.version >= 17 && op.GetStartVersion != nullptr)
    added.first_opset = op.GetStartVersion(&op);
  require(overloads.empty() || (overloads[0].inputs.kinds == added.inputs.kinds &&
                                overloads[0].outputs.kinds == added.outputs.kinds),
          "expected all its kernels to have the same inputs and outputs, but for their types");
  overloads.push_back(std::move(added));
}

/// An absent input has the type kUndefined.
bool accepts(const Formals& formals, const std::vector<DType>& types) {
  for (size_t i = 0; i < types.size(); ++i) {
    const size_t formal = formals.formal_of(i);
    const DType declared = formals.types[formal];
    const bool repeats = i > formal && formals.is_homogeneous;
    const bool fits = types[i] == DType::kUndefined ? formals.kinds[formal] == INPUT_OUTPUT_OPTIONAL
                      : declared != DType::kUndefined ? types[i] == declared
                                                      : !repeats || types[i] == types[formal];
    if (!fits) return false;
  }
  return true;
}

std::string type_list(const std::vector<DType>& types, std::string_view undefined) {
  Strings names;
  for (const DType type : types)
    names.emplace_back(type == DType::kUndefined ? undefined : to_string(type));
  return "(" + join(names) + ")";
}

/// The operator's `since` is the opset that the model imports for its domain. The newest kernel up
/// to that one is taken, and the first to be added among equals.
const Overload& choose_overload(const Overloads& overloads, const Node& node,
                                const std::vector<DType>& types) {
  overloads[0].inputs.require_count(types.size(), "input");
  overloads[0].outputs.require_count(node.outputs().size(), "output");
  const Overload* best = nullptr;
  Strings offered;
  for (const Overload& each : overloads) {
    if (each.first_opset > node.op().since) continue;
    if (accepts(each.inputs, types) && (best == nullptr || each.first_opset > best->first_opset))
      best = &each;
    offered.push_back(type_list(each.inputs.types, "any") +
                      (each.inputs.is_variadic() ? " with the last repeated" : ""));
  }
  if (offered.empty())
    fail(ErrorCode::kNotImplemented, "its library has no kernel for opset {}", node.op().since);
  require(best != nullptr, "expected inputs of the types {}, got {}", join(offered, " or "),
          type_list(types, "none"));
  return *best;
}

/// An output of any type has the type of the input of any type. Without such an input, or where the
/// outputs may all differ, only the file knows it.
bool needs_declared_type(const Overload& overload, size_t formal) {
  const Formals& outputs = overload.outputs;
  return outputs.types[formal] == DType::kUndefined &&
         (std::ranges::count(overload.inputs.types, DType::kUndefined) == 0 ||
          !overload.inputs.is_homogeneous ||
          (outputs.kinds[formal] == INPUT_OUTPUT_VARIADIC && !outputs.is_homogeneous));
}

DType output_type(const Overload& overload, const Node& node, const std::vector<DType>& inputs,
                  size_t i) {
  const size_t formal = overload.outputs.formal_of(i);
  DType type = overload.outputs.types[formal];
  if (needs_declared_type(overload, formal)) {
    const Ints& declared = node.ints(kDeclaredTypes);
    if (i < declared.size() && declared[i] != 0) type = dtype_from_onnx(declared[i]);
  } else {
    for (size_t k = inputs.size(); k-- > 0 && type == DType::kUndefined;) {
      if (overload.inputs.types[overload.inputs.formal_of(k)] == DType::kUndefined)
        type = inputs[k];
    }
  }
  require(type != DType::kUndefined,
          "no input decides the type of output {}; declare it in the graph's value_info", i);
  return type;
}

void infer_types(const Overloads& overloads, Inference& c) {
  std::vector<DType> types;
  for (size_t i = 0; i < c.input_count(); ++i)
    types.push_back(c.has(i) ? c.dtype(i) : DType::kUndefined);
  const Overload& overload = choose_overload(overloads, c.node, types);
  for (size_t i = 0; i < c.output_count(); ++i)
    c.out(i).type.dtype = output_type(overload, c.node, types, i);
}

class CustomKernel {
 public:
  CustomKernel(const OrtCustomOp& op, const Node& node, const UserContext& session)
      : op_(op), info_(node, node.op().since, {{session.logger}, session.config_entries}) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Tensor* constant = node.input(i) != nullptr ? node.input(i)->constant() : nullptr;
      if (constant != nullptr) info_.inputs[i].constant.emplace(constant->owned());
    }
    const OrtApi* api = &table<OrtApi>();
    call_foreign([&] {
      if (op.version >= 16 && op.CreateKernelV2 != nullptr)
        return check(op.CreateKernelV2(&op, api, &info_, &kernel_));
      kernel_ = op.CreateKernel(&op, api, &info_);
    });
  }
  CustomKernel(const CustomKernel&) = delete;
  CustomKernel& operator=(const CustomKernel&) = delete;
  ~CustomKernel() { op_.KernelDestroy(kernel_); }

  std::vector<Tensor> compute(const DynamicCall& call) const {
    std::vector<OrtValue> inputs;
    for (const Datum* input : call.inputs) inputs.push_back(input ? OrtValue(*input) : OrtValue());
    const auto make_output = [&](size_t i, Shape shape) {
      return allocate_in_run(call.run, host_device(), call.node.output(i)->dtype(),
                             std::move(shape));
    };
    OrtKernelContext context = {info_.host, call.run, std::move(inputs),
                                std::vector<OrtValue>(info_.outputs.size()), make_output};
    context.compute([&]() -> OrtStatus* {
      if (op_.version >= 16 && op_.KernelComputeV2 != nullptr)
        return op_.KernelComputeV2(kernel_, &context);
      op_.KernelCompute(kernel_, &context);
      return nullptr;
    });
    return context.results(call.node);
  }

 private:
  const OrtCustomOp& op_;
  OrtKernelInfo info_;
  void* kernel_ = nullptr;
};

UserOperator operator_of(const std::string& domain, const std::string& name, Overloads overloads) {
  bool reads_declared_types = false;
  for (const Overload& each : overloads) {
    for (size_t i = 0; i < each.outputs.types.size(); ++i)
      reads_declared_types |= needs_declared_type(each, i);
  }
  const auto shared = std::make_shared<const Overloads>(std::move(overloads));
  return {
      .domain = domain,
      .name = name,
      .infer_types = [shared](Inference& c) { infer_types(*shared, c); },
      .reads_declared_types = reads_declared_types,
      .prepare = [shared](const Node& node, const UserContext& session) -> UserOperator::Compute {
        std::vector<DType> types;
        for (const Value* x : node.inputs()) types.push_back(x ? x->dtype() : DType::kUndefined);
        const OrtCustomOp& op = *choose_overload(*shared, node, types).table;
        return [kernel = std::make_shared<CustomKernel>(op, node, session)](
                   const DynamicCall& call) { return kernel->compute(call); };
      }};
}

bool runs_on_cpu(const OrtCustomOp& op) {
  const char* provider =
      op.GetExecutionProviderType != nullptr ? op.GetExecutionProviderType(&op) : nullptr;
  return provider == nullptr || provider == kCpuProviderName;
}

void register_operators(OrtSessionOptions& options, const SharedLibrary& library,
                        const std::string& function = "RegisterCustomOps") {
  auto* const entry =
      library.find<OrtStatus*(OrtSessionOptions*, const OrtApiBase*)>(function.c_str());
  if (entry == nullptr)
    fail(ErrorCode::kFail, "Failed to get symbol {}: '{}' does not export it", function,
         library.path());
  call_foreign([&] { check(entry(&options, &api_base())); });
}

/// A name with no folder is looked for where the system looks, and then in the working directory.
SharedLibrary open_operator_library(const Path& path) {
  std::string reason;
  const auto found = path.has_parent_path() || path.empty()
                         ? std::nullopt
                         : SharedLibrary::from_system(to_utf8(path), reason);
  return found ? *found : SharedLibrary(path);
}

}  // namespace

std::vector<UserOperator> custom_operators(std::span<const OrtCustomOpDomain> domains) {
  std::map<std::pair<std::string, std::string>, Overloads> by_name;
  for (const auto& [domain, operators] : domains) {
    for (const OrtCustomOp* op : *operators) {
      if (!runs_on_cpu(*op)) continue;
      const std::string name = op->GetName(op);
      Overloads& overloads = by_name[{onnx::domain_name(domain), name}];
      with_context([&] { add_overload(overloads, *op); },
                   [&] { return text("the custom operator {}", name); });
    }
  }
  std::vector<UserOperator> operators;
  operators.reserve(by_name.size());
  for (auto& [key, overloads] : by_name)
    operators.push_back(operator_of(key.first, key.second, std::move(overloads)));
  return operators;
}

void add_operator_library(frontend::Options& options, const Path& path) {
  const SharedLibrary library(path);
  if (!library.has("RegisterCustomOps"))
    return options.add_operators(frontend::load_operators(path));
  OrtSessionOptions seen = {options};
  register_operators(seen, library);
  options.add_operators(custom_operators(seen.domains));
}

void serve_custom_operators() {
  using Domain = OrtCustomOpDomain;
  using Options = OrtSessionOptions;
  serve<&OrtApi::CreateCustomOpDomain>([](const std::string& name, Domain*& out) {
    out = new Domain{name, std::make_shared<std::vector<const OrtCustomOp*>>()};
  });
  serve<&OrtApi::ReleaseCustomOpDomain>([](Domain* domain) { delete domain; });
  serve<&OrtApi::CustomOpDomain_Add>(
      [](Domain& domain, const OrtCustomOp& op) { domain.operators->push_back(&op); });
  serve<&OrtApi::AddCustomOpDomain>(
      [](Options& options, Domain& domain) { options.domains.push_back(domain); });
  serve<&OrtApi::RegisterCustomOpsLibrary>(
      [](Options& options, const std::string& path, void*& out) {
        const SharedLibrary library = open_operator_library(utf8_path(path));
        out = library.handle();
        register_operators(options, library);
      });
  serve<&OrtApi::RegisterCustomOpsLibrary_V2>([](Options& options, const Path& path) {
    register_operators(options, open_operator_library(path));
  });
  serve<&OrtApi::RegisterCustomOpsUsingFunction>([](Options& options, const std::string& function) {
    register_operators(options, SharedLibrary::program(), function);
  });
}

}  // namespace onward::ort
