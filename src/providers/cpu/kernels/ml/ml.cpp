// The operators of ai.onnx.ml on labels and maps.

#include "providers/cpu/kernels/class_kernel.h"

#include "base/numbers/convert.h"
#include "ops/ml/ml.h"
#include "providers/cpu/compute/ml/key_index.h"

namespace onward::cpu {
namespace {

constexpr double kLookupCycles = 20;

bool numbers_or_strings(const Node& node) {
  return native_numbers(node) || node.input(0)->dtype() == DType::kString;
}

/// Returns zeros, or empty strings.
Tensor blank(const DynamicCall& call, DType dtype, Shape shape) {
  Tensor result = call.allocate(dtype, std::move(shape));
  if (dtype != DType::kString) std::fill_n(result.bytes(), result.byte_size(), std::byte{0});
  return result;
}

void copy_element(const Tensor& source, int64_t from, const Tensor& target, int64_t to) {
  const size_t size = size_of(source.dtype());
  copy_elements(source.dtype(), source.bytes() + from * size, target.bytes() + to * size, 1);
}

class LabelEncoder {
 public:
  explicit LabelEncoder(const Node& node) : table_(ops::label_table(node)), index_(table_.keys) {}

  Launch prepare(Setup& s) const {
    const size_t scratch = s.reserve(s.size() * sizeof(int64_t));
    return [this, scratch, dtype = s.dtype(), count = s.size()](const Call& call) {
      call.team().for_ranges(count, kLookupCycles, [&](int64_t begin, int64_t end) {
        auto* positions = call.scratch<int64_t>(scratch);
        index_.find(dtype, call.in(0) + begin * size_of(dtype), end - begin, positions + begin);
        visit_storage(table_.values.dtype(), [&]<class T>() {
          const T* values = table_.values.data<T>();
          T* y = call.out<T>();
          for (int64_t i = begin; i < end; ++i) y[i] = values[positions[i]];
        });
      });
    };
  }

 private:
  ops::LabelTable table_;
  KeyIndex index_;
};

class OneHotEncoder {
 public:
  explicit OneHotEncoder(const Node& node)
      : index_(node.input(0)->dtype() == DType::kString ? Tensor::of(node.strings("cats_strings"))
                                                        : Tensor::of(node.ints("cats_int64s"))),
        allows_unknown_(node.flag("zeros")) {}

  Launch prepare(Setup& s) const {
    const size_t scratch = s.reserve(s.size() * sizeof(int64_t));
    return [this, scratch, dtype = s.dtype(), count = s.size()](const Call& call) {
      auto* positions = call.scratch<int64_t>(scratch);
      if (is_float(dtype)) {
        convert(dtype, call.in(0), DType::kInt64, positions, count);
        index_.find(DType::kInt64, call.scratch(scratch), count, positions);
      } else {
        index_.find(dtype, call.in(0), count, positions);
      }
      const int64_t width = index_.size();
      auto* y = call.out<float>();
      std::fill_n(y, count * width, 0.0F);
      for (int64_t i = 0; i < count; ++i) {
        require(positions[i] < width || allows_unknown_,
                "element {} is in no known category, and 'zeros' is 0", i);
        if (positions[i] < width) y[i * width + positions[i]] = 1;
      }
    };
  }

 private:
  KeyIndex index_;
  bool allows_unknown_;
};

class DictVectorizer {
 public:
  explicit DictVectorizer(const Node& node)
      : DictVectorizer(ops::one_list_of(node, {"string_vocabulary", "int64_vocabulary"})) {}

  std::vector<Datum> run(const DynamicCall& call) const {
    const auto& [keys, values] = call.inputs[0]->map();
    const Tensor result = blank(call, values.dtype(), {1, index_.size()});
    const Ints positions = index_.find(keys);
    for (int64_t i = 0; i < keys.size(); ++i) {
      if (positions[i] < index_.size()) copy_element(values, i, result, positions[i]);
    }
    for (const auto& [found, repeat] : repeats_) copy_element(result, found, result, repeat);
    return {result};
  }

 private:
  explicit DictVectorizer(const Tensor& vocabulary) : index_(vocabulary) {
    const Ints positions = index_.find(vocabulary);
    for (int64_t i = 0; i < index_.size(); ++i) {
      if (positions[i] != i) repeats_.emplace_back(positions[i], i);
    }
  }

  KeyIndex index_;
  /// Holds two positions for each word that the vocabulary lists again: the one that is found, and
  /// the other.
  std::vector<std::pair<int64_t, int64_t>> repeats_;
};

/// Floats become text with six decimals, as in onnxruntime, and unlike in Cast.
Tensor cast_values(const Tensor& values, DType dtype) {
  if (dtype != DType::kString || !is_float(values.dtype())) return values.cast(dtype);
  Strings texts;
  texts.reserve(values.size());
  for (const double value : values.to_doubles()) texts.push_back(text("{:.6f}", value));
  return Tensor::of(texts);
}

std::vector<Datum> cast_map(const DynamicCall& call) {
  const Map& map = call.inputs[0]->map();
  const DType dtype = call.node.output()->dtype();
  const Ints keys = map.keys.to_ints();
  const Tensor values = cast_values(map.values, dtype);
  if (call.node.string("map_form") == "DENSE") {
    Ints order = iota(0, std::ssize(keys));
    std::ranges::sort(order, {}, [&](int64_t i) { return keys[i]; });
    const Tensor result = call.allocate(dtype, {1, values.size()});
    for (int64_t i = 0; i < values.size(); ++i) copy_element(values, order[i], result, i);
    return {result};
  }
  const Tensor result = blank(call, dtype, {1, call.node.integer("max_map")});
  if (dtype == DType::kString) std::ranges::fill(result.span<std::string>(), "0.f");
  for (int64_t i = 0; i < values.size(); ++i) {
    require(keys[i] >= 0, "expected the keys of a sparse map not to be negative, got {}", keys[i]);
    if (keys[i] < result.size()) copy_element(values, i, result, keys[i]);
  }
  return {result};
}

class ZipMap {
 public:
  explicit ZipMap(const Node& node) : labels_(ops::class_labels(node)) {}

  /// The maps share one tensor of keys, and their values are views of the input's rows.
  std::vector<Datum> run(const DynamicCall& call) const {
    const Tensor x = call.tensor(0).owned();
    const int64_t width = labels_.size();
    require((x.rank() == 1 || x.rank() == 2) && x.shape().back() == width,
            "expected rows with a score for each of the {} labels, got shape {}", width, x.shape());
    Datum::Sequence maps;
    maps.reserve(x.size() / width);
    for (int64_t i = 0; i < x.size(); i += width) {
      const size_t offset = x.address().offset + i * sizeof(float);
      maps.emplace_back(Map{labels_, Tensor(DType::kFloat32, {width}, x.buffer(), offset)});
    }
    std::vector<Datum> results;
    results.emplace_back(std::move(maps));
    return results;
  }

 private:
  Tensor labels_;
};

}  // namespace

void add_ml(KernelTable& table) {
  table.add_factory("ai.onnx.ml.LabelEncoder", numbers_or_strings, kernel_of<LabelEncoder>);
  table.add_factory("ai.onnx.ml.OneHotEncoder", numbers_or_strings, kernel_of<OneHotEncoder>);
  table.add_factory("ai.onnx.ml.DictVectorizer", any_type, kernel_of<DictVectorizer>);
  table.add_factory("ai.onnx.ml.ZipMap", any_type, kernel_of<ZipMap>);
  table.add("ai.onnx.ml.CastMap", any_type, cast_map);
}

}  // namespace onward::cpu
