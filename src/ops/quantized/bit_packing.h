// The layouts that Pack, Unpack and DequantizePacked name in their attributes.
#pragma once

#include "graph/graph.h"

namespace onward::ops {

/// Each `size` codes are the digits of one number in base `radix`, which takes `bits` bits.
struct CodeGroup {
  uint64_t radix;
  int64_t size;
  int64_t bits;
};
/// Returns the layout that a Pack or Unpack node names, having checked it.
CodeGroup code_group(const Node& node);

/// A BlockFormat is one of GGUF's formats: each block of `bytes` bytes holds `elements` numbers.
struct BlockFormat {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
};
/// Returns the format that a DequantizePacked node names. Throws if it is not supported.
const BlockFormat& block_format(const Node& node);

}  // namespace onward::ops
