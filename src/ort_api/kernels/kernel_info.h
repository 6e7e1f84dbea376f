// What a custom operator's or a plug-in's kernel may ask about its node.
#pragma once

#include "ort_api/objects/attribute.h"
#include "ort_api/objects/key_values.h"
#include "ort_api/objects/logger.h"
#include "ort_api/objects/value.h"

namespace onward::ort {

/// A KernelHost is what the kernels of one session and provider share.
struct KernelHost {
  OrtLogger logger;
  Entries config_entries;
  std::shared_ptr<Device> device = host_device();
  /// This is null for a custom operator.
  const OrtEp* provider = nullptr;

  /// Returns the device of such memory, or throws if the kernels have none.
  std::shared_ptr<Device> device_for(const OrtMemoryInfo& memory) const;
};

/// It keeps nothing of the node, so a kernel may copy it.
struct OrtKernelInfo {
  struct Operand {
    /// This is empty for an absent input.
    std::string name;
    OrtTypeInfo type;
    std::optional<OrtValue> constant = {};
  };

  /// The caller fills in the constants.
  OrtKernelInfo(const Node& node, int version, KernelHost host);

  std::string name;
  std::string domain;
  std::string op;
  int version;
  std::vector<OrtOpAttr> attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  KernelHost host;
};

}  // namespace onward::ort
