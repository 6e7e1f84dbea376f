#include "ort_api/kernels/kernel_info.h"

#include <algorithm>

#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

using Operands = std::vector<OrtKernelInfo::Operand>;

Operands operands_of(const Values& values) {
  Operands operands(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == nullptr) continue;
    // Kernels take an empty name for an absent operand, and rewrites make values with no name.
    operands[i] = {values[i]->name.empty() ? text("operand_{}", i) : values[i]->name,
                   OrtTypeInfo::of(values[i]->facts)};
  }
  return operands;
}

template <class T>
const T& attribute_of(const OrtKernelInfo& info, const std::string& name, OrtOpAttrType type) {
  const auto attribute = std::ranges::find(info.attributes, name, &Attribute::name);
  if (attribute == info.attributes.end())
    fail(ErrorCode::kFail, "the node '{}' has no attribute '{}'", info.name, name);
  return attribute->template as<T>(type);
}

void serve_kernel_attributes() {
  using Info = const OrtKernelInfo;
  serve<&OrtApi::KernelInfoGetAttribute_float>([](Info& info, const std::string& name, float& out) {
    out = attribute_of<float>(info, name, ORT_OP_ATTR_FLOAT);
  });
  serve<&OrtApi::KernelInfoGetAttribute_int64>(
      [](Info& info, const std::string& name, int64_t& out) {
        out = attribute_of<int64_t>(info, name, ORT_OP_ATTR_INT);
      });
  serve<&OrtApi::KernelInfoGetAttribute_string>(
      [](Info& info, const std::string& name, char* out, size_t& size) {
        fill_or_measure(attribute_of<std::string>(info, name, ORT_OP_ATTR_STRING), out, size);
      });
  serve<&OrtApi::KernelInfoGetAttributeArray_float>(
      [](Info& info, const std::string& name, float* out, size_t& size) {
        fill_or_measure(attribute_of<Floats>(info, name, ORT_OP_ATTR_FLOATS), out, size, "floats");
      });
  serve<&OrtApi::KernelInfoGetAttributeArray_int64>(
      [](Info& info, const std::string& name, int64_t* out, size_t& size) {
        fill_or_measure(attribute_of<Ints>(info, name, ORT_OP_ATTR_INTS), out, size, "integers");
      });
  serve<&OrtApi::KernelInfoGetAttributeArray_string>(
      [](Info& info, const std::string& name, OrtAllocator& allocator, char*** out, size_t& size) {
        const auto& strings = attribute_of<Strings>(info, name, ORT_OP_ATTR_STRINGS);
        if (out != nullptr) *out = copy_strings(allocator, strings);
        size = strings.size();
      });
  serve<&OrtApi::KernelInfoGetAttribute_tensor>(
      [](Info& info, const std::string& name, OrtAllocator& allocator, OrtValue*& out) {
        const OrtValue own(attribute_of<Tensor>(info, name, ORT_OP_ATTR_TENSOR));
        out = new OrtValue(own.copy_with(allocator));
      });
}

template <Operands OrtKernelInfo::*kList, auto kCount, auto kName, auto kType>
void serve_kernel_operands() {
  serve<kCount>([](const OrtKernelInfo& info, size_t& out) { out = (info.*kList).size(); });
  serve<kName>([](const OrtKernelInfo& info, size_t index, char* out, size_t& size) {
    fill_or_measure(item_at(info.*kList, index, "operands").name, out, size);
  });
  serve<kType>([](const OrtKernelInfo& info, size_t index, OrtTypeInfo*& out) {
    const OrtTypeInfo& type = item_at(info.*kList, index, "operands").type;
    require(type.kind() != ONNX_TYPE_UNKNOWN, "operand {} is absent, so it has no type", index);
    out = new OrtTypeInfo(type);
  });
}

template <std::string OrtKernelInfo::*kField, auto kSlot>
void serve_kernel_text() {
  serve<kSlot>([](const OrtKernelInfo& info, char* out, size_t& size) {
    fill_or_measure(info.*kField, out, size);
  });
}

}  // namespace

std::shared_ptr<Device> KernelHost::device_for(const OrtMemoryInfo& memory) const {
  if (memory.device.is_host_readable()) return host_device();
  require(memory.device == memory_info_of(*device).device,
          "this session has no allocator for the memory '{}' on device {}", memory.name,
          memory.device.id);
  return device;
}

OrtKernelInfo::OrtKernelInfo(const Node& node, int version, KernelHost host)
    : name(node.name),
      domain(node.op().domain()),
      op(node.op().short_name()),
      version(version),
      attributes(attributes_with_defaults(node)),
      inputs(operands_of(node.inputs())),
      outputs(operands_of(node.outputs())),
      host(std::move(host)) {}

void serve_kernel_infos() {
  using Info = OrtKernelInfo;
  serve_kernel_attributes();
  serve_kernel_operands<&Info::inputs, &OrtApi::KernelInfo_GetInputCount,
                        &OrtApi::KernelInfo_GetInputName, &OrtApi::KernelInfo_GetInputTypeInfo>();
  serve_kernel_operands<&Info::outputs, &OrtApi::KernelInfo_GetOutputCount,
                        &OrtApi::KernelInfo_GetOutputName, &OrtApi::KernelInfo_GetOutputTypeInfo>();
  serve_kernel_text<&Info::name, &OrtApi::KernelInfo_GetNodeName>();
  serve_kernel_text<&Info::domain, &OrtApi::KernelInfo_GetOperatorDomain>();
  serve_kernel_text<&Info::op, &OrtApi::KernelInfo_GetOperatorType>();
  serve<&OrtApi::KernelInfo_GetOperatorSinceVersion>(
      [](const Info& info, int& out) { out = info.version; });
  serve<&OrtApi::CopyKernelInfo>([](const Info& info, Info*& out) { out = new Info(info); });
  serve<&OrtApi::ReleaseKernelInfo>([](Info* info) { delete info; });
  serve<&OrtApi::KernelInfoGetConstantInput_tensor>(
      [](const Info& info, size_t index, int& is_constant, const OrtValue*& out) {
        const bool is_known = index < info.inputs.size() && info.inputs[index].constant;
        is_constant = is_known ? 1 : 0;
        out = is_known ? &*info.inputs[index].constant : nullptr;
      });
  serve<&OrtApi::KernelInfo_GetLogger>(
      [](const Info& info, const OrtLogger*& out) { out = &info.host.logger; });
  serve<&OrtApi::KernelInfo_GetConfigEntries>([](const Info& info, OrtKeyValuePairs*& out) {
    out = new OrtKeyValuePairs(info.host.config_entries);
  });
  serve<&OrtApi::KernelInfoGetAllocator>([](const Info& info, OrtMemType use, OrtAllocator*& out) {
    const auto& device = use == OrtMemTypeDefault ? info.host.device : host_device();
    out = new_allocator(memory_info_of(*device), device);
  });
  serve<&OrtEpApi::KernelInfo_GetEp>([](const Info& info, const OrtEp*& out) {
    require(info.host.provider != nullptr, "the node '{}' is not a plug-in's", info.name);
    out = info.host.provider;
  });
}

}  // namespace onward::ort
