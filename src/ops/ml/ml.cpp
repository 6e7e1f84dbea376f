// The domain ai.onnx.ml: its operators on labels and maps, and the reading of its attributes.

#include "ops/ml/ml.h"

#include "ops/families.h"

namespace onward::ops {
namespace {

Tensor list_of(const Attribute& attribute) {
  const Attribute::Content& content = attribute.content;
  if (const auto* ints = std::get_if<Ints>(&content)) return Tensor::of(*ints);
  if (const auto* floats = std::get_if<Floats>(&content)) return Tensor::of(*floats);
  if (const auto* strings = std::get_if<Strings>(&content)) return Tensor::of(*strings);
  const auto* tensor = std::get_if<Tensor>(&content);
  require(tensor != nullptr, "expected the attribute '{}' to be a list", attribute.name);
  return tensor->reshaped({tensor->size()});
}

void distance_shapes(Inference& c) {
  c.node.choice("metric", {"euclidean", "sqeuclidean"});
  c.require_rank(0, 2, "A");
  c.require_rank(1, 2, "B");
  unify(c.shape(0)[1], c.shape(1)[1], "the numbers of features in A and B");
  c.set_shape({c.shape(0)[0], c.shape(1)[0]});
}

void hash_types(Inference& c) {
  require(
      c.dtype(0) == DType::kString || (is_native_number(c.dtype(0)) && size_of(c.dtype(0)) >= 4),
      "expected strings, or numbers of 32 or 64 bits, got {}", c.dtype(0));
  c.out().type.dtype = c.node.flag("positive") ? DType::kUInt32 : DType::kInt32;
}

/// scikit-learn's converter writes these two operators of onnxruntime's.
void define_contrib_ml(OpRegistry& ops) {
  ops.add({.name = "com.microsoft.CDist",
           .signature = "T:float, T -> T",
           .attributes = {{"metric", "sqeuclidean"}},
           .shapes = distance_shapes});
  ops.add({.name = "com.microsoft.MurmurHash3",
           .signature = "any -> *",
           .attributes = {{"positive", 1}, {"seed", 0}},
           .types = hash_types,
           .shapes = same_shape});
}

Tensor default_label(const Node& node, DType dtype) {
  if (node.has("default_tensor")) {
    const Tensor& given = node.tensor("default_tensor");
    require(given.size() == 1 && given.dtype() == dtype,
            "expected 'default_tensor' to be one {}, got {} of shape {}", dtype, given.dtype(),
            given.shape());
    return given;
  }
  if (dtype == DType::kString) return Tensor::scalar(node.string("default_string"));
  if (is_float(dtype)) return Tensor::scalar(node.real("default_float")).cast(dtype);
  return Tensor::scalar(node.integer("default_int64")).cast(dtype);
}

/// Version 1 maps names to their positions or back, according to its input's type.
LabelTable pairs_of(const Node& node) {
  if (!node.has("classes_strings")) {
    return {
        one_list_of(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
        one_list_of(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"})};
  }
  const Tensor names = Tensor::of(node.strings("classes_strings"));
  const Tensor numbers = Tensor::of(iota(0, names.size()));
  return node.input(0)->dtype() == DType::kString ? LabelTable{names, numbers}
                                                  : LabelTable{numbers, names};
}

void label_encoder_types(Inference& c) {
  const auto [keys, values] = label_table(c.node);
  require(keys.dtype() == c.dtype(0), "expected the input to be {} like the keys, got {}",
          keys.dtype(), c.dtype(0));
  c.out().type = {values.dtype()};
}

Values category_mapper(Builder& b, const Node& node) {
  const bool from_names = node.input(0)->dtype() == DType::kString;
  return {b.op("ai.onnx.ml.LabelEncoder", node.inputs(),
               {{from_names ? "keys_strings" : "values_strings", node.strings("cats_strings")},
                {from_names ? "values_int64s" : "keys_int64s", node.ints("cats_int64s")},
                {"default_int64", node.integer("default_int64")},
                {"default_string", node.string("default_string")}})};
}

void one_hot_shapes(Inference& c) {
  const bool of_names = c.dtype(0) == DType::kString;
  const size_t count =
      of_names ? c.node.strings("cats_strings").size() : c.node.ints("cats_int64s").size();
  require(count > 0, "expected '{}' to list the categories of a {} input",
          of_names ? "cats_strings" : "cats_int64s", c.dtype(0));
  Dims shape = c.shape(0);
  shape.emplace_back(static_cast<int64_t>(count));
  c.set_shape(std::move(shape));
}

/// The output is a tensor of the map's values.
void require_map(Inference& c, DType key) {
  const Type& type = c.in(0).type;
  require(type.kind == Kind::kMap && type.key == key, "expected a map with {} keys, got {}", key,
          type);
  c.out().type = {type.dtype};
}

void dict_vectorizer_types(Inference& c) {
  const Tensor vocabulary = one_list_of(c.node, {"string_vocabulary", "int64_vocabulary"});
  require_map(c, vocabulary.dtype());
  c.set_shape({1, vocabulary.size()});
}

void cast_map_types(Inference& c) {
  require_map(c, DType::kInt64);
  constexpr std::array kTypes = {DType::kFloat32, DType::kString, DType::kInt64};
  c.out().type = {kTypes[c.node.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})]};
  const bool is_sparse = c.node.choice("map_form", {"DENSE", "SPARSE"}) == 1;
  const int64_t length = c.node.integer("max_map");
  require(!is_sparse || length > 0, "expected 'max_map' to be positive, got {}", length);
  c.set_shape({1, is_sparse ? Dim(length) : Dim::unknown()});
}

}  // namespace

Tensor one_list_of(const Node& node, std::initializer_list<std::string_view> attributes) {
  std::vector<Tensor> given;
  for (const std::string_view name : attributes) {
    const Attribute* attribute = find_attribute(node.attributes(), name);
    if (attribute != nullptr && attribute->has_value()) given.push_back(list_of(*attribute));
  }
  // Some exporters write the unused ones too, as empty lists.
  if (given.size() > 1) std::erase_if(given, [](const Tensor& list) { return list.size() == 0; });
  require(given.size() == 1, "expected exactly one of the attributes {}, got {}",
          join({attributes.begin(), attributes.end()}), given.size());
  return given[0];
}

std::vector<double> reals_of(const Node& node, const std::string& name) {
  const Floats& floats = node.floats(name);
  const std::string tensor_name = name + "_as_tensor";
  if (!node.has(tensor_name) || node.tensor(tensor_name).size() == 0) {
    return {floats.begin(), floats.end()};
  }
  require(floats.empty(), "expected one of '{}' and '{}', got both", name, tensor_name);
  return node.tensor(tensor_name).to_doubles();
}

LabelTable label_table(const Node& node) {
  const auto [keys, values] = pairs_of(node);
  require(keys.size() == values.size(), "expected a value for each of the {} keys, got {}",
          keys.size(), values.size());
  const DType dtype = values.dtype();
  const Tensor extended(dtype, {values.size() + 1});
  if (values.size() > 0) copy_elements(dtype, values.bytes(), extended.bytes(), values.size());
  copy_elements(dtype, default_label(node, dtype).bytes(), extended.bytes() + values.byte_size(),
                1);
  return {keys, extended};
}

Tensor class_labels(const Node& node) {
  const bool is_short = find_attribute(node.op().attributes, "classlabels_ints") != nullptr;
  const char* numbers = is_short ? "classlabels_ints" : "classlabels_int64s";
  const Strings& names = node.strings("classlabels_strings");
  require(names.empty() != node.ints(numbers).empty(),
          "expected exactly one of 'classlabels_strings' and '{}' to list the classes", numbers);
  return names.empty() ? Tensor::of(node.ints(numbers)) : Tensor::of(names);
}

Expr as_rows(Expr x) {
  if (x->rank() < 0) return x.with("Expand", x.builder().ints({1, 1}));
  return x.unsqueeze(iota(0, std::max<int64_t>(2 - x->rank(), 0)));
}

void define_ml(OpRegistry& ops) {
  define_contrib_ml(ops);
  ops.add({.name = "ai.onnx.ml.LabelEncoder",
           .since = 4,
           .signature = "any -> *",
           .attributes = {"classes_strings",
                          "keys_strings",
                          "keys_int64s",
                          "keys_floats",
                          "keys_tensor",
                          "values_strings",
                          "values_int64s",
                          "values_floats",
                          "values_tensor",
                          "default_tensor",
                          {"default_string", "_Unused"},
                          {"default_int64", -1},
                          {"default_float", -0.0}},
           .types = label_encoder_types,
           .shapes = same_shape});
  add_macro(ops, "ai.onnx.ml.CategoryMapper", "any -> *",
            {"cats_strings", "cats_int64s", {"default_string", "_Unused"}, {"default_int64", -1}},
            category_mapper);
  ops.add({.name = "ai.onnx.ml.OneHotEncoder",
           .signature = "any -> float32",
           .attributes = {"cats_strings", "cats_int64s", {"zeros", 1}},
           .shapes = one_hot_shapes});
  ops.add({.name = "ai.onnx.ml.DictVectorizer",
           .signature = "* -> *",
           .attributes = {"string_vocabulary", "int64_vocabulary"},
           .traits = kDynamic,
           .types = dict_vectorizer_types});
  ops.add({.name = "ai.onnx.ml.CastMap",
           .signature = "* -> *",
           .attributes = {{"cast_to", "TO_FLOAT"}, {"map_form", "DENSE"}, {"max_map", 1}},
           .traits = kDynamic,
           .types = cast_map_types});
  ops.add({.name = "ai.onnx.ml.ZipMap",
           .signature = "float32 -> *",
           .attributes = {"classlabels_strings", "classlabels_int64s"},
           .traits = kDynamic,
           .types = [](Inference& c) {
             c.out().type = {DType::kFloat32, Kind::kSequenceOfMaps, class_labels(c.node).dtype()};
           }});
}

}  // namespace onward::ops
