// An operator's description, with all that it points to and where its tensors come from.
#pragma once

#include <concepts>
#include <memory>
#include <string>

#include "base/numbers/dtype.h"
#include "base/shape.h"
#include "providers/dml/device/api.h"

namespace onward::dml {

/// Returns kUnknown if DirectML has no such type. A bool is a byte.
DataType data_type(DType dtype);

/// This is thrown for shapes that no description can express.
struct Inexpressible {};

/// An Operand is one of a node's inputs or outputs, as an operator sees it.
struct Operand {
  enum class Role : uint8_t { kInput, kOutput };
  static constexpr int kAbsent = -1;

  Role role;
  int index = kAbsent;
  DType dtype = DType::kUndefined;
  Shape sizes = {};
  /// Strides count elements. If there are none, the tensor is packed.
  Ints strides = {};
  /// Says whether the tensor is handed over to DirectML at initialization.
  bool is_owned = false;
};

class Description {
 public:
  /// A Port says which of the node's tensors a binding is, and how many bytes of it DirectML may
  /// touch.
  struct Port {
    int index;
    size_t bytes = 0;
    bool is_owned = false;
  };

  Description() = default;
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;
  ~Description() = default;

  /// Takes the fields in order: operands, lists of them, integers, arrays as Ints, or the field's
  /// own type. The last operator that is added is the one described. Earlier ones are for fusing.
  template <class Layout, class... Fields>
  const OperatorDesc* add_as(OperatorType type, const Fields&... fields) {
    note(type);
    return last_ = keep(OperatorDesc{type, keep(Layout{field(fields)...})});
  }
  template <OperatorType kType, class... Fields>
  const OperatorDesc* add(const Fields&... fields) {
    return add_as<typename LayoutOf<kType>::Type>(kType, fields...);
  }

  const OperatorDesc& root() const { return *last_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// Equal descriptions have equal keys, and others do not.
  const std::string& key() const { return key_; }

  /// Signed marks an array whose numbers may be negative.
  struct Signed {
    Ints numbers;
  };

 private:
  template <class T>
  const T* keep(T value) {
    return static_cast<const T*>(kept_.emplace_back(std::make_shared<T>(std::move(value))).get());
  }
  template <class T>
  void note(const T& value) {
    key_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  template <class T>
  requires std::is_enum_v<T> || std::is_same_v<T, float> || std::is_same_v<T, Scalar> T
  field(const T& value) {
    note(value);
    return value;
  }
  Bool field(bool flag) { return static_cast<Bool>(field(int64_t{flag ? 1 : 0})); }
  uint32_t field(int64_t number);
  /// On macOS, `std::ssize` gives another type of the same width.
  uint32_t field(std::signed_integral auto number) { return field(int64_t{number}); }
  std::nullptr_t field(std::nullptr_t) { return field(false), nullptr; }
  const OperatorDesc* field(const OperatorDesc* fused) { return field(fused != nullptr), fused; }
  const ScaleBias* field(const ScaleBias& numbers) {
    return field(true), note(numbers), keep(numbers);
  }
  const uint32_t* field(const Ints& numbers);
  const int32_t* field(const Signed& numbers);
  const TensorDesc* field(const Operand& operand);
  const TensorDesc* field(const std::vector<Operand>& operands);

  std::vector<std::shared_ptr<const void>> kept_;
  const OperatorDesc* last_ = nullptr;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::string key_;
};

}  // namespace onward::dml
