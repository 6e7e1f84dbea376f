// Reading protobuf fields, with each one's wire type checked.
#pragma once

#include <protozero/pbf_reader.hpp>

#include <cstring>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "onnx/schema.h"

namespace onward::onnx {

class Reader {
 public:
  explicit Reader(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field, passing over the current one if it was not read.
  bool next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }
  uint32_t field() const { return reader_.tag(); }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  float real() { return take(Wire::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  std::string string() { return std::string(bytes()); }

  // A repeated field may come packed or one number at a time.

  void append_integers(std::vector<int64_t>& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t number : take(Wire::length_delimited).get_packed_int64()) {
      list.push_back(number);
    }
  }
  template <class Real>
  void append_reals(std::vector<Real>& list) {
    if (!is_packed()) {
      if constexpr (sizeof(Real) == 4) list.push_back(real());
      if constexpr (sizeof(Real) == 8) list.push_back(take(Wire::fixed64).get_double());
      return;
    }
    const std::string_view packed = bytes();
    if (packed.size() % sizeof(Real) != 0) throw protozero::invalid_length_exception();
    const size_t start = list.size();
    list.resize(start + packed.size() / sizeof(Real));
    if (!packed.empty()) std::memcpy(list.data() + start, packed.data(), packed.size());
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& take(Wire expected) {
    if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

/// Reads a StringStringEntryProto.
inline std::pair<std::string, std::string> read_string_pair(std::string_view message) {
  std::pair<std::string, std::string> pair;
  for (Reader reader(message); reader.next();) {
    if (reader.field() == kFirst) pair.first = reader.string();
    if (reader.field() == kSecond) pair.second = reader.string();
  }
  return pair;
}

}  // namespace onward::onnx
