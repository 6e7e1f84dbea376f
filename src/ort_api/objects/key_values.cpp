#include "ort_api/objects/key_values.h"

#include "ort_api/objects/serve.h"

namespace onward::ort {

void OrtKeyValuePairs::set(const std::string& key, const std::string& value) {
  entries_[key] = value;
  relist();
}

void OrtKeyValuePairs::remove(const std::string& key) {
  entries_.erase(key);
  relist();
}

void OrtKeyValuePairs::relist() {
  keys_.clear();
  values_.clear();
  for (const auto& [key, value] : entries_) {
    keys_.push_back(key.c_str());
    values_.push_back(value.c_str());
  }
}

Entries entries_of(const OrtKeyValuePairs* pairs) {
  return pairs != nullptr ? pairs->entries() : Entries();
}

Entries given_entries(const char* const* keys, const char* const* values, size_t count) {
  all_given(keys, count, "keys");
  all_given(values, count, "values");
  Entries entries;
  for (size_t i = 0; i < count; ++i) entries[keys[i]] = values[i];
  return entries;
}

const char* find_entry(const Entries& entries, const std::string& key) {
  const auto entry = entries.find(key);
  return entry != entries.end() ? entry->second.c_str() : nullptr;
}

void serve_key_values() {
  serve_lifetime<&OrtApi::CreateKeyValuePairs, &OrtApi::ReleaseKeyValuePairs, OrtKeyValuePairs>();
  serve<&OrtApi::AddKeyValuePair>(
      [](OrtKeyValuePairs& pairs, const std::string& key, const std::string& value) {
        if (!key.empty()) pairs.set(key, value);
      });
  serve<&OrtApi::RemoveKeyValuePair>(
      [](OrtKeyValuePairs& pairs, const std::string& key) { pairs.remove(key); });
  serve<&OrtApi::GetKeyValue>([](const OrtKeyValuePairs& pairs, const std::string& key) {
    return find_entry(pairs.entries(), key);
  });
  serve<&OrtApi::GetKeyValuePairs>([](const OrtKeyValuePairs& pairs, const char* const*& keys,
                                      const char* const*& values, size_t& count) {
    keys = pairs.keys().data();
    values = pairs.values().data();
    count = pairs.keys().size();
  });
}

}  // namespace onward::ort
