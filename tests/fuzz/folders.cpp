// The target for a language model's folder, with its configs, its safetensors and an adapter.
//
// An input holds the files one after another, each after a line that has "--" and its name.

#include <cstring>

#include "generation/model/conversion.h"
#include "generation/request.h"
#include "json_mutations.h"
#include "target.h"

namespace onward::fuzz {
namespace {

using Files = std::map<std::string, std::string>;

constexpr const char* kOverlay = "overlay.json";
/// Only these are ever written. The overlay stands for the options that a user loads a model with.
constexpr std::array kFileNames = {
    "1.safetensors", "2.safetensors",          "adapter_config.json",   "adapter_model.safetensors",
    "config.json",   "generation_config.json", generation::kShardIndex, generation::kWeightsFile,
    kOverlay};

std::string heading_of(std::string_view name) { return text("\n--{}\n", name); }

Files unpack_files(std::string_view bytes) {
  std::map<size_t, const char*, std::greater<>> starts;
  for (const char* name : kFileNames) starts[bytes.find(heading_of(name))] = name;
  starts.erase(std::string_view::npos);
  Files files;
  for (const auto& [start, name] : starts) {
    files[name] = bytes.substr(std::min(start + heading_of(name).size(), bytes.size()));
    bytes = bytes.substr(0, start);
  }
  return files;
}

std::string pack_files(const Files& files) {
  std::string bytes;
  for (const auto& [name, contents] : files) bytes += heading_of(name) + contents;
  return bytes;
}

const std::filesystem::path& write_folder(const Files& files) {
  for (const char* name : kFileNames) std::filesystem::remove(scratch_folder() / name);
  for (const auto& [name, contents] : files) scratch_file(name, contents);
  return scratch_folder();
}

generation::Config read_folder(Files files) {
  const std::filesystem::path& folder = write_folder(files);
  Json overlay =
      files.contains(kOverlay) ? Json::parse_object(files[kOverlay], kOverlay) : Json::Object();
  // The input must not name a folder.
  overlay.erase("adapters");
  if (files.contains("adapter_config.json")) {
    overlay.merge_patch(Json::Object{{"adapters", Json::Object{{"own", folder.string()}}},
                                     {"search", Json::Object{{"adapter", "own"}}}});
  }
  return generation::read_config(folder, {overlay.dump()});
}

std::shared_ptr<generation::ModelInputs> hear(const generation::LanguageModel& model) {
  if (model.encoder() == nullptr) return nullptr;
  Shape shape;
  for (const DeclaredDim& dim : *model.encoder()->inputs()[0].shape)
    shape.push_back(std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : 1);
  return std::make_shared<generation::ModelInputs>(
      model.encode(refilled(Tensor::of<float>({0.5, -1, 0}), shape), impatient()));
}

void run_folder(std::string_view bytes) {
  const frontend::Options options = modest_options();
  const Arena::Scope scope(options.session.memory);
  const generation::Config config = read_folder(unpack_files(bytes));
  if (bytes.size() % 4 == 0) {
    attempt([&] {
      generation::convert_to_export(config, options.session, [](const auto&, const auto&) {});
      generation::export_config(config);
    });
  }
  const auto load = [](const std::filesystem::path&) -> Model {
    fail(ErrorCode::kNoSuchFile, "there is no ONNX file");
  };
  const auto engine = std::make_shared<generation::Engine>(
      generation::LanguageModel(config, load, options.session_config()));
  generation::Request request(engine, {1, 0, 2}, engine->make_rules(config.search, {}, {}),
                              hear(engine->model()));
  for (int step = 0; step < 3; ++step) engine->run_for({}, impatient());
  while (!request.take().empty()) continue;
}

/// This is a file in safetensors, taken apart.
struct WeightsFile {
  explicit WeightsFile(std::string_view bytes) {
    uint64_t length = 0;
    require(bytes.size() >= sizeof length, "it has no header");
    std::memcpy(&length, bytes.data(), sizeof length);
    bytes.remove_prefix(sizeof length);
    header = Json::parse_object(bytes.substr(0, length), "the header");
    data = bytes.substr(std::min<uint64_t>(length, bytes.size()));
  }

  std::string bytes() const {
    const std::string json = header.dump();
    const uint64_t length = json.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + json + data;
  }

  /// Gives a tensor true offsets. It shares its bytes with others, which keeps the input small.
  void describe(const std::string& name, const Json& label, const Shape& shape, size_t start = 0) {
    const size_t size = label == "U8"                      ? 1
                        : label == "F32"                   ? 4
                        : label == "F64" || label == "I64" ? 8
                                                           : 2;
    const size_t end = start + element_count(shape) * size;
    require(end <= 8192, "too large");
    data.resize(std::max(data.size(), end), '<');
    header.set(
        name,
        Json::Object{{"dtype", label}, {"shape", shape}, {"data_offsets", Json::List{start, end}}});
  }

  Json header;
  std::string data;
};

std::string mutate_weights(std::string_view bytes, Hostile& random) {
  WeightsFile file(bytes);
  require(!file.header.members().empty(), "it has no tensors");
  const auto [name, entry] = random.pick(file.header.members());
  Shape shape;
  for (const Json& size : entry["shape"].items())
    shape.push_back(size.is_integer() ? size.integer() & INT64_MAX : 1);
  constexpr std::array kLabels = {"F64", "I64", "F32", "F16", "BF16", "U8"};
  switch (random.below(6)) {
    case 0:
      // The tensor is often left unaligned.
      file.describe(name, random.pick(kLabels), shape, random.below(9));
      break;
    case 1:
      random.edit(shape, [&](int64_t old) { return random.length(old); });
      file.describe(name, entry["dtype"], shape);
      break;
    case 2:
      random.edit(shape, [&](int64_t) { return random.integer() & INT64_MAX; });
      if (!shape.empty()) random.pick(shape) = 0;
      file.describe(name, entry["dtype"], shape);
      break;
    case 3:
      // These bytes make zeros, vast numbers and NaNs.
      file.data.replace(random.below(file.data.size() + 1), 64, 64,
                        random.pick("\x7E\x7F\x80\xFF"));
      break;
    default:
      file.header = mutated(file.header, random);
  }
  return file.bytes();
}

/// Gives the weights the shapes that the config asks for, as the errors name them. Otherwise a
/// config with other sizes would never get past its first tensor.
void fit_weights(Files& files) {
  WeightsFile file(files[generation::kWeightsFile]);
  const generation::Config config = read_folder(files);
  require(config.family != nullptr, "it has no family");
  generation::WeightFiles weights(config.folder);
  const auto mend = [&](const std::string& error) {
    const size_t start = error.find("tensor '");
    require(start != std::string::npos, "no tensor is at fault");
    const std::string name = error.substr(start + 8, error.find('\'', start + 8) - start - 8);
    Shape shape;
    for (size_t at = error.find('['); at < error.find(']'); at = error.find(',', at + 1))
      shape.push_back(std::atoll(&error[at + 1]));
    const bool has_bytes = name.ends_with("_blocks") || name.ends_with("_scales");
    file.describe(name, has_bytes ? "U8" : "BF16", shape);
    weights.replace(name, Tensor::zeros(has_bytes ? DType::kUInt8 : DType::kBFloat16, shape));
  };
  int tries = 0;
  for (const std::string& graph : {config.files.decoder, config.files.encoder}) {
    while (!graph.empty() && ++tries < 64) {
      try {
        config.family->build(graph, weights, {generation::GraphStyle::Target::kCpu});
        break;
      } catch (const Error& error) {
        mend(error.what());
      }
    }
  }
  files[generation::kWeightsFile] = file.bytes();
}

std::string mutate_folder(std::string_view bytes, Hostile& random) {
  Files files = unpack_files(bytes);
  require(files.contains("config.json"), "mutate the bytes");
  auto& [name, contents] = random.one_in(3) ? *files.find("config.json") : random.pick(files);
  if (random.one_in(8)) {
    const size_t size = contents.size();
    contents.resize(size + 64);
    contents.resize(
        LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(contents.data()), size, contents.size()));
  } else if (name.ends_with(".safetensors")) {
    contents = mutate_weights(contents, random);
  } else {
    contents = mutated(Json::parse_object(contents, name), random).dump();
    if (name == "config.json" && files.contains(generation::kWeightsFile) && !random.one_in(4))
      attempt([&] { fit_weights(files); });
  }
  if (random.one_in(50)) files.erase(random.pick(kFileNames));
  return pack_files(files);
}

/// Takes a file from the second folder, or one key of it.
std::string cross_folders(std::string_view a, std::string_view b, Hostile& random) {
  Files files = unpack_files(a);
  const Files others = unpack_files(b);
  require(!others.empty(), "it has no files");
  const auto& [name, contents] = random.pick(others);
  if (!name.ends_with(".json") || !files.contains(name) || random.one_in(4)) {
    files[name] = contents;
  } else {
    const Json other = Json::parse_object(contents, name);
    require(!other.members().empty(), "it has no keys");
    const auto& [key, value] = random.pick(other.members());
    Json own = Json::parse_object(files[name], name);
    own.set(key, value);
    files[name] = own.dump();
  }
  if (name == "config.json" && files.contains(generation::kWeightsFile))
    attempt([&] { fit_weights(files); });
  return pack_files(files);
}

}  // namespace

Target safetensors_target() { return {run_folder, mutate_folder, cross_folders}; }

}  // namespace onward::fuzz
