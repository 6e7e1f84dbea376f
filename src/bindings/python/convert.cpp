#include "bindings/python/convert.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <array>

#include "base/error.h"

namespace onward::python {
namespace {

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

Shape shape_of(PyArrayObject* array) {
  return {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)};
}

/// Each is made on first use, so that ml_dtypes is imported only for a model that needs it, and is
/// never freed.
PyArray_Descr* descriptor(DType dtype) {
  static std::array<PyArray_Descr*, kDTypeCount> descriptors{};
  PyArray_Descr*& known = descriptors[static_cast<size_t>(dtype)];
  if (known == nullptr) {
    nb::object made =
        nb::module_::import_("onward._arrays").attr("numpy_dtype")(to_text(to_string(dtype)));
    known = reinterpret_cast<PyArray_Descr*>(made.release().ptr());
  }
  return known;
}

/// numpy takes over the reference to a descriptor that it is given.
PyArray_Descr* new_descriptor(DType dtype) {
  return reinterpret_cast<PyArray_Descr*>(numpy_dtype(dtype).release().ptr());
}

DType dtype_of_array(PyArrayObject* array, DType expected) {
  PyArray_Descr* given = PyArray_DESCR(array);
  if (given == descriptor(expected)) return expected;
  if (PyArray_ISSTRING(array) || given->kind == 'O' || given->kind == 'T') return DType::kString;
  const nb::str name(nb::handle(reinterpret_cast<PyObject*>(given)).attr("name"));
  const std::optional<DType> dtype = dtype_named(name.c_str());
  require(dtype.has_value(), "expected element type {}, got {}", expected, name.c_str());
  return *dtype;
}

std::string class_of(nb::handle object) { return nb::inst_name(object).c_str(); }

/// Says whether it is a number or a mark for a missing value, which pandas may leave in a column of
/// text.
bool is_stray_cell(nb::handle item) {
  const std::string type = class_of(item);
  return item.is_none() || type.ends_with("NAType") || type.ends_with("NaTType") ||
         (PyNumber_Check(item.ptr()) != 0 && PySequence_Check(item.ptr()) == 0);
}

Tensor to_tensor(nb::handle object, DType expected, std::vector<nb::object>& keep_alive) {
  nb::object array = nb::borrow(object);
  if (!PyArray_Check(object.ptr())) {
    array = nb::module_::import_("onward._arrays").attr("as_array")(object, numpy_dtype(expected));
    if (nb::isinstance<Tensor>(array)) return nb::cast<Tensor>(array);
  }
  const DType dtype = dtype_of_array(as_array(array), expected);
  Shape shape = shape_of(as_array(array));
  if (dtype == DType::kString) {
    require(expected == dtype, "expected element type {}, got strings or objects", expected);
    Tensor strings(dtype, std::move(shape));
    std::string* next = strings.data<std::string>();
    const nb::object items = checked(PyArray_Ravel(as_array(array), NPY_CORDER));
    for (nb::handle item : nb::borrow<nb::list>(checked(PyArray_ToList(as_array(items)))))
      *next++ = to_bytes(item);
    return strings;
  }
  if (!PyArray_ISCARRAY_RO(as_array(array))) {
    array = checked(PyArray_FromArray(as_array(array), new_descriptor(dtype), NPY_ARRAY_CARRAY_RO));
  }
  keep_alive.push_back(array);
  return Tensor::borrow(dtype, std::move(shape), PyArray_DATA(as_array(array)));
}

Map to_map(nb::handle object, const Type& type, std::vector<nb::object>& keep_alive) {
  if (!PyDict_Check(object.ptr()))
    fail(ErrorCode::kInvalidArgument, "expected a dict, got a {}", class_of(object));
  return {to_tensor(checked(PyDict_Keys(object.ptr())), type.key, keep_alive),
          to_tensor(checked(PyDict_Values(object.ptr())), type.dtype, keep_alive)};
}

nb::object to_array(const Tensor& tensor) {
  static_assert(sizeof(npy_intp) == sizeof(Shape::value_type));
  const auto* shape = reinterpret_cast<const npy_intp*>(tensor.shape().data());
  const bool is_text = tensor.dtype() == DType::kString;
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, new_descriptor(tensor.dtype()), static_cast<int>(tensor.rank()), shape,
      nullptr, is_text ? nullptr : tensor.bytes(), is_text ? 0 : NPY_ARRAY_CARRAY, nullptr));
  if (is_text) {
    auto** slot = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
    for (const std::string& string : tensor.span<std::string>()) {
      nb::object item =
          checked(PyUnicode_DecodeUTF8(string.data(), std::ssize(string), "surrogateescape"));
      Py_XDECREF(std::exchange(*slot++, item.release().ptr()));
    }
    return array;
  }
  using Owner = std::shared_ptr<Buffer>;
  nb::capsule owner(new Owner(tensor.buffer()),
                    [](void* p) noexcept { delete static_cast<Owner*>(p); });
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::list elements_of(const Tensor& vector) {
  return nb::borrow<nb::list>(checked(PyArray_ToList(as_array(to_array(vector)))));
}

/// A MapWriter turns maps into dicts. A classifier's maps share their keys, which it converts once.
class MapWriter {
 public:
  nb::object operator()(const Map& map) {
    if (source_ == nullptr || source_->bytes() != map.keys.bytes() ||
        source_->size() != map.keys.size())
      keys_ = elements_of(map.keys);
    source_ = &map.keys;
    const bool has_floats = map.values.dtype() == DType::kFloat32;
    const nb::object values = has_floats ? nb::object() : elements_of(map.values);
    nb::dict dict;
    for (int64_t i = 0; nb::handle key : keys_) {
      const nb::object value =
          has_floats ? nb::float_(map.values.data<float>()[i]) : nb::object(values[i]);
      if (PyDict_SetItem(dict.ptr(), key.ptr(), value.ptr()) < 0) throw nb::python_error();
      ++i;
    }
    return dict;
  }

 private:
  const Tensor* source_ = nullptr;
  nb::list keys_;
};

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

Datum to_datum(nb::handle object, const Type& type, std::vector<nb::object>& keep_alive) {
  if (object.is_none()) return {};
  if (type.kind == Kind::kTensor) return to_tensor(object, type.dtype, keep_alive);
  if (type.kind == Kind::kMap) return to_map(object, type, keep_alive);
  if (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr()))
    fail(ErrorCode::kInvalidArgument, "expected a list, got a {}", class_of(object));
  Datum::Sequence items;
  for (nb::handle item : object) {
    items.push_back(type.kind == Kind::kSequence
                        ? Datum(to_tensor(item, type.dtype, keep_alive).on_host())
                        : Datum(to_map(item, type, keep_alive)));
  }
  return items;
}

Tensor to_target(nb::handle object, std::string_view name) {
  if (!PyArray_Check(object.ptr())) return nb::cast<Tensor>(object);
  PyArrayObject* array = as_array(object);
  require(PyArray_ISWRITEABLE(array), "the value for '{}' was made from a read-only array", name);
  require(PyArray_IS_C_CONTIGUOUS(array) && PyArray_ISNOTSWAPPED(array),
          "expected the value for '{}' to be contiguous, and in this machine's byte order", name);
  const DType dtype = dtype_of_array(array, DType::kFloat32);
  if (dtype == DType::kString) return {dtype, shape_of(array)};
  return Tensor::borrow(dtype, shape_of(array), PyArray_DATA(array));
}

nb::object to_python(const Datum& datum) {
  if (datum.is_tensor())
    return datum.tensor().is_on_host() ? to_array(datum.tensor())
                                       : nb::cast(datum.tensor(), nb::rv_policy::copy);
  if (datum.is_none()) return nb::none();
  if (datum.is_sequence()) {
    nb::list items;
    MapWriter write;
    for (const Datum& item : datum.sequence())
      items.append(item.is_tensor() ? to_python(item) : write(item.map()));
    return items;
  }
  return MapWriter()(datum.map());
}

nb::object numpy_dtype(DType dtype) {
  return nb::borrow(reinterpret_cast<PyObject*>(descriptor(dtype)));
}

nb::str to_text(std::string_view bytes) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace")));
}

nb::str to_path_text(std::string_view path) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeFSDefaultAndSize(path.data(), std::ssize(path))));
}

// A stray cell becomes its `str`, such as "nan". onnxruntime does the same, so that is the text
// which converted models look for.
std::string to_bytes(nb::handle item) {
  if (PyBytes_Check(item.ptr())) {
    const auto bytes = nb::borrow<nb::bytes>(item);
    return {bytes.c_str(), bytes.size()};
  }
  if (!PyUnicode_Check(item.ptr())) {
    if (is_stray_cell(item)) return to_bytes(nb::str(item));
    fail(ErrorCode::kInvalidArgument, "expected an array of objects to hold strings, got a {}",
         class_of(item));
  }
  // This makes no copy of an ASCII string. It fails for one that holds undecodable bytes.
  Py_ssize_t size = 0;
  if (const char* utf8 = PyUnicode_AsUTF8AndSize(item.ptr(), &size))
    return {utf8, static_cast<size_t>(size)};
  PyErr_Clear();
  return to_bytes(checked(PyUnicode_AsEncodedString(item.ptr(), "utf-8", "surrogateescape")));
}

std::string_view to_name(nb::handle object) {
  Py_ssize_t size = 0;
  const char* data =
      PyUnicode_Check(object.ptr()) ? PyUnicode_AsUTF8AndSize(object.ptr(), &size) : nullptr;
  if (data == nullptr) {
    PyErr_Clear();
    fail(ErrorCode::kInvalidArgument, "expected a name to be a string, got {}",
         nb::repr(object).c_str());
  }
  return {data, static_cast<size_t>(size)};
}

}  // namespace onward::python
