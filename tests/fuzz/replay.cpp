// Drives a target without libFuzzer: it runs the files of some folders, and then mutants of them,
// which follow from the seed alone. Each is saved first, so that the one at fault is left behind.

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "target.h"

namespace {

using namespace onward;
using Input = std::vector<uint8_t>;

constexpr size_t kRoom = 1 << 16;
constexpr int kGenerations = 4;

fuzz::Hostile& generator() {
  static fuzz::Hostile random(0);
  return random;
}

void run(const Input& input, const std::string& latest) {
  std::filesystem::remove(latest);
  std::ofstream(latest, std::ios::binary)
      .write(reinterpret_cast<const char*>(input.data()), std::ssize(input));
  LLVMFuzzerTestOneInput(input.data(), input.size());
}

Input mutant(Input input, const Input& other) {
  const size_t size = input.size();
  const auto seed = static_cast<unsigned>(generator().below(UINT32_MAX));
  input.resize(std::max(size, kRoom));
  Input crossed(kRoom);
  if (generator().one_in(8)) {
    crossed.resize(LLVMFuzzerCustomCrossOver(input.data(), size, other.data(), other.size(),
                                             crossed.data(), kRoom, seed));
    if (!crossed.empty()) return crossed;
  }
  input.resize(LLVMFuzzerCustomMutator(input.data(), size, input.size(), seed));
  return input;
}

}  // namespace

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t) {
  if (size == 0 || generator().one_in(8)) return generator().below(size + 1);
  uint8_t& byte = data[generator().below(size)];
  byte = generator().one_in(2) ? generator().below(256) : byte ^ 1U << generator().below(8);
  return size;
}

int main(int count, char** given) {  // NOLINT(bugprone-exception-escape): that is a finding.
  const Strings arguments(given + 1, given + count);
  if (arguments.size() < 4) fuzz::report("usage: onward_fuzz SEED MUTANTS LATEST_INPUT FOLDER...");
  generator() = fuzz::Hostile(std::stoull(arguments[0]));
  std::vector<std::filesystem::path> paths;
  for (const std::string& folder : std::span(arguments).subspan(3))
    paths.insert(paths.end(), std::filesystem::directory_iterator(folder), {});
  std::ranges::sort(paths);
  std::vector<Input> inputs;
  for (const auto& path : paths) {
    const std::string bytes = fuzz::contents_of(path);
    run(inputs.emplace_back(bytes.begin(), bytes.end()), arguments[2]);
  }
  const int mutants = std::stoi(arguments[1]);
  Input input;
  for (int i = 0; i < mutants; ++i) {
    input =
        mutant(i % kGenerations == 0 ? generator().pick(inputs) : input, generator().pick(inputs));
    run(input, arguments[2]);
  }
  std::printf("%zu files and %d mutants\n", inputs.size(), mutants);
}
