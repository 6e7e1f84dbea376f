// What a model's folder says about it: in genai_config.json, or else in the files that transformers
// writes.
#pragma once

#include <filesystem>
#include <optional>

#include "generation/families/family.h"
#include "generation/search/search_options.h"
#include "graph/attribute.h"

namespace onward::generation {

/// These paths are relative to the model's folder. All but the decoder's may be empty.
struct ModelFiles {
  std::string decoder;
  std::string encoder = {};
  /// This decoder takes no past. It reads the prompt where the other one needs a past.
  std::string first_decoder = {};
  /// This turns tokens into the inputs of a decoder that takes no tokens itself.
  std::string embedding = {};
};

/// This variant picks a folder's safetensors, even if it has ONNX files too.
constexpr const char* kSafetensors = "safetensors";

/// Picks an export's files from all that a folder has. A `variant`, such as "q4", ends their names.
ModelFiles choose_files(const Strings& names, const std::string& variant);

struct PortNames {
  std::string tokens;
  std::string mask;
  std::string positions;
  std::string logits;
  /// Patterns, with "%d" for the layer, of a past input and of its present output.
  std::vector<std::pair<std::string, std::string>> caches;
};

struct Config {
  std::filesystem::path folder;
  ModelFiles files;
  PortNames names;
  std::string type;
  int64_t context_length;
  /// If it is above 0, all of a longer sequence is read with other rotary angles, as in Phi-3.
  int64_t short_context;
  int64_t threads;
  /// These sizes fill in what the graph leaves open. Each is 0 if it is unknown.
  int64_t vocab_size;
  int64_t key_heads;
  int64_t head_size;

  int64_t bos;
  int64_t pad;
  Ints eos;
  int64_t decoder_start;

  /// This is kUndefined for the type that the model's file declares.
  DType cache_type;
  /// The cache may take this many bytes. 0 leaves that to the engine.
  int64_t cache_size;

  SearchOptions search;
  /// These are the options that transformers would use. They differ from `search` where
  /// onnxruntime-genai's builder has written its own constants.
  SearchOptions original_search;
  /// Says whether transformers' files say how long a sequence may get.
  bool limits_length = false;
  /// Holds the whole config, in the form of genai_config.json.
  std::string json;

  /// Unless this is null, it builds the graphs from safetensors, and the files do not exist.
  std::shared_ptr<const Family> family = nullptr;
  /// Its weights are rounded to this many bits, unless this is 0.
  int bits = 0;
  /// Holds the name and the folder of each LoRA adapter that a search may choose.
  std::vector<std::pair<std::string, std::filesystem::path>> adapters = {};

  /// Returns whether the encoder takes a spectrogram, and the decoder the prompt.
  bool transcribes() const { return type == "whisper"; }
};

/// `path` is a folder, or a decoder's file. Each overlay is a JSON object in the form of
/// genai_config.json, which changes what it names. It may also have a "variant", a "quantize", a
/// "cache" with a "type" and a "size", and "adapters", from names to folders.
Config read_config(const std::filesystem::path& path, const Strings& overlays);

}  // namespace onward::generation
