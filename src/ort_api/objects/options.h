// The options of sessions and of runs. Plug-ins read them too.
#pragma once

#include "frontend/inference_session.h"
#include "ort_api/objects/key_values.h"
#include "ort_api/objects/value.h"

namespace onward::ort {

/// Options share a domain's operators, so either may be released first.
struct OrtCustomOpDomain {
  std::string name;
  std::shared_ptr<std::vector<const OrtCustomOp*>> operators;
};

struct OrtSessionOptions : frontend::Options {
  std::vector<OrtCustomOpDomain> domains;
  std::filesystem::path profile_prefix;
  /// Has the session take the environment's number of threads.
  bool uses_global_threads = false;
  /// If no provider is named, this chooses the devices of plug-ins, given the model's metadata.
  std::function<std::vector<const OrtEpDevice*>(const Metadata&)> select_devices;
};

/// An adapter's weights are fed as inputs.
struct OrtLoraAdapter {
  std::shared_ptr<const std::vector<onnx::NamedTensor>> weights;
};

struct OrtRunOptions {
  /// An asynchronous run shares the flag, so the options may be released before it ends.
  std::shared_ptr<std::atomic<bool>> terminate = std::make_shared<std::atomic<bool>>(false);
  Logger logger = {};
  int verbosity = 0;
  Entries entries = {};
  std::vector<OrtLoraAdapter> adapters = {};
  /// If this is set, each run writes a trace whose name starts with it.
  std::optional<std::filesystem::path> profile_prefix = {};
};

}  // namespace onward::ort
