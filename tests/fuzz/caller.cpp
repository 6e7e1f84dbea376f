#include "caller.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "ort_api/objects/memory.h"
#include "ort_api/objects/status.h"

namespace onward::fuzz {

const ort::OrtApi& ort_table() { return *ort::api_base().GetApi(ort::kDeclaredVersion); }

Strings pieces_of(std::string_view text, char separator) {
  Strings pieces;
  for (size_t start = 0; !text.empty() && start <= text.size(); start += pieces.back().size() + 1)
    pieces.emplace_back(text.substr(start, text.find(separator, start) - start));
  return pieces;
}

Caller::~Caller() {
  for (; !objects_.empty(); objects_.pop_back()) {
    const Object& last = objects_.back();
    if (last.is_owned) calls_.releases.at(last.type)(last.pointer);
  }
}

void Caller::call(std::string_view line) {
  const Strings words = pieces_of(line, ' ');
  words_.assign(words.begin(), words.end());
  if (const auto found = calls_.by_name.find(next_word()); found != calls_.by_name.end())
    found->second(*this);
}

void* Caller::memory(size_t bytes) {
  return std::memset(
      memory_.emplace_back(operator new(bytes), [](void* block) { operator delete(block); }).get(),
      0, bytes);
}

void Caller::keep(std::type_index type, void* object, bool is_owned) {
  if (object != nullptr) objects_.push_back({type, object, is_owned});
}

void Caller::forget(const void* object) {
  std::erase_if(objects_,
                [&](const Object& each) { return each.pointer == object || !each.is_owned; });
}

void Caller::release_all(std::type_index type) {
  while (void* object = find(type, type, "")) {
    forget(object);
    calls_.releases.at(type)(object);
  }
}

const char* Caller::read(std::type_identity<const char*>, const std::string& word) {
  if (word == "null") return nullptr;
  // These names would load a driver, and pass off the host's memory as a device's.
  const bool names_device = std::ranges::any_of(std::array{"CUDA", "Cuda", "DML", "Dml", "OpenCL"},
                                                [&](auto name) { return word.starts_with(name); });
  const std::string own = names_device ? "Hip" : word;
  return std::strcpy(static_cast<char*>(memory(std::strlen(own.c_str()) + 1)), own.c_str());
}

int64_t Caller::number_in(std::string_view word) {
  int64_t number = 0;
  std::from_chars(word.data(), word.data() + word.size(), number);
  return number;
}

std::optional<size_t> Caller::size_after_null(std::string_view word) {
  if (!word.starts_with("null") || word.find(',') != std::string_view::npos) return std::nullopt;
  return number_in(word.substr(4));
}

std::string Caller::next_word() {
  if (words_.empty()) return {};
  std::string word = std::move(words_.front());
  words_.pop_front();
  return word;
}

void* Caller::find(std::type_index wanted, std::type_index type, std::string_view word) const {
  std::vector<void*> fitting;
  for (const Object& each : objects_) {
    if (each.type == type && (each.is_owned || wanted != type)) fitting.push_back(each.pointer);
  }
  if (fitting.empty()) return nullptr;
  return fitting[fitting.size() - 1 - static_cast<size_t>(number_in(word)) % fitting.size()];
}

void Caller::expect(std::type_index type, void* place, bool is_owned) {
  results_.push_back({type, place, is_owned});
}

void Caller::finish(ort::OrtStatus* status) {
  if (status != nullptr) {
    // The table gives this code to an exception that is no Error, and otherwise only in GetValue.
    const bool is_foreign =
        status->code == ort::ORT_RUNTIME_EXCEPTION && !status->message.starts_with("the value has");
    if (is_foreign) report(status->message);
    if (status->code == ort::ORT_FAIL) report_if_internal(status->message);
    ort::release(status);
  }
  for (const Object& result : std::exchange(results_, {})) {
    void* made = nullptr;
    std::memcpy(&made, result.pointer, sizeof made);
    if (result.type != typeid(char*)) {
      keep(result.type, made, result.is_owned);
    } else if (made != nullptr) {
      // A sanitizer sees here whether the string ends.
      words_.emplace_back(static_cast<char*>(made));
      if (result.is_owned) ort::default_allocator().Free(&ort::default_allocator(), made);
    }
  }
}

}  // namespace onward::fuzz
