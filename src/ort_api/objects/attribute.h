// A node's attributes, as custom operators and plug-ins read them.
#pragma once

#include "graph/graph.h"
#include "ort_api/abi/types.h"

namespace onward::ort {

struct OrtOpAttr : Attribute {
  OrtOpAttrType type() const;
  /// Throws unless it has this type.
  template <class T>
  const T& as(OrtOpAttrType wanted) const {
    require_type(wanted);
    return std::get<T>(content);
  }

 private:
  void require_type(OrtOpAttrType wanted) const;
};

/// Lists the node's own attributes, and then the defaults of those that it leaves out. The first
/// `node.attributes().size()` are its own.
std::vector<OrtOpAttr> attributes_with_defaults(const Node& node);

}  // namespace onward::ort
