// Checkpoints are safetensors files, whose metadata has a version and each tensor's CRC-32.
#pragma once

#include <filesystem>

#include "base/memory/safetensors.h"

namespace onward::training {

/// This versions checkpoints, and the names and meanings of a trainer's state.
constexpr int64_t kCheckpointVersion = 2;

/// Writes the file whole or not at all. The tensors are float32, float64 or int64. Unless it is
/// empty, `run` is kept in the metadata. It is the caller's record of the run, in UTF-8.
void write_checkpoint(const Tensors& tensors, const std::filesystem::path& path,
                      const std::string& run = {});

/// The results are views of the mapped file. Throws, naming the tensor, if one is damaged.
Tensors read_checkpoint(const std::filesystem::path& path);

struct CheckpointHeader {
  int64_t version;
  std::string run;
};

/// Reads no tensor.
CheckpointHeader read_checkpoint_header(const std::filesystem::path& path);

/// Returns the text with which errors about this checkpoint start.
std::string cannot_load(const std::filesystem::path& path);

}  // namespace onward::training
