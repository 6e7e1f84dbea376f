// A session, as the table's callers hold it.
#pragma once

#include "onnx/messages.h"
#include "ort_api/sessions/environment.h"

namespace onward::ort {

struct OrtSession {
 public:
  /// The model editor makes a session whose model may still change. It cannot run until it is
  /// opened.
  OrtSession(const OrtEnv& env, onnx::ModelMessage draft);
  OrtSession(const OrtEnv& env, const onnx::Source& source, const OrtSessionOptions* options);
  OrtSession(const OrtSession&) = delete;
  OrtSession& operator=(const OrtSession&) = delete;
  /// A trace that nobody has ended is written now.
  ~OrtSession();

  /// Throws if it has been opened.
  onnx::ModelMessage& draft();
  void open_draft(const OrtSessionOptions* options);

  /// Throws if it is still a draft.
  const frontend::InferenceSession& inference() const;
  const Metadata& metadata() const;

  /// The required inputs come apart from those with a default value.
  const std::vector<Port>& required_inputs() const { return required_inputs_; }
  const std::vector<Port>& default_inputs() const { return default_inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// Lists the ports of the draft again, once that has changed.
  void relist();

  /// Returns the value as this session takes it. A plug-in's memory is the same whichever of its
  /// allocators it came from.
  Datum datum_of(const OrtValue& value) const;
  /// A caller may leave out an input that nothing reads. This adds a feed for each such input.
  void feed_unused_inputs(std::vector<Feed>& feeds) const;
  /// Returns the session's own device for such memory, if it has one.
  std::shared_ptr<Device> device_for(const OrtMemoryInfo& memory) const;

  /// Returns the trace's path, or an empty one if the session is not profiling.
  std::filesystem::path end_profiling() const;

 private:
  void open(const onnx::Source& source, const OrtSessionOptions* options);
  void set_ports(const std::vector<Port>& inputs, std::vector<Port> outputs);

  const OrtEnv& env_;
  std::optional<onnx::ModelMessage> draft_;
  std::optional<frontend::InferenceSession> inference_;
  std::vector<Port> required_inputs_;
  std::vector<Port> default_inputs_;
  std::vector<Port> outputs_;
  std::filesystem::path trace_path_;
};

onnx::Bytes given_model(const void* data, size_t bytes);

}  // namespace onward::ort
