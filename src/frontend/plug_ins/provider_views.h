// What a user's provider sees of the engine: the host that it calls back, and each node.
#pragma once

#include <onward/provider.h>

#include "frontend/plug_ins/calls.h"
#include "runtime/kernel.h"

namespace onward::frontend {

class Host : public OnwardHost {
 public:
  /// Calls `work` with a host, and throws any failure that was reported to it.
  static void call(const OnwardProvider& table, Run* run, FunctionRef<void(Host&)> work);

  CCall state;

 private:
  Host(const OnwardProvider& table, Run* run);

  static Host& of(OnwardHost* table) { return *static_cast<Host*>(table); }
  static void report(OnwardHost* table, const char* message);
  static void write_log(OnwardHost* table, OnwardSeverity severity, const char* message);
  static void* lend_memory(OnwardHost* table, size_t bytes);
  static int share(OnwardHost* table, size_t count, double cycles, CCall::Body body, void* data);

  const OnwardProvider& table_;
  Run* run_;
};

class NodeView : public OnwardNode {
 public:
  /// Without a setup, it has what is known of the node when the model loads.
  NodeView(const Node& node, const Setup* setup, CCall& state);
  NodeView(const NodeView&) = delete;
  NodeView& operator=(const NodeView&) = delete;

 private:
  void add(const Value* value, std::optional<Shape> shape, const Tensor* contents);
  static const OnwardArray* get_attribute(const OnwardNode* table, const char* name);

  const Node& node_;
  CCall& state_;
  std::string domain_;
  std::string op_;
  std::deque<Shape> shapes_;
  std::vector<OnwardOperand> operands_;
};

}  // namespace onward::frontend
