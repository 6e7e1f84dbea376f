// Lists of keys and values, which hold options and metadata.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace onward::ort {

using Entries = std::map<std::string, std::string>;

struct OrtKeyValuePairs {
 public:
  explicit OrtKeyValuePairs(Entries entries = {}) : entries_(std::move(entries)) { relist(); }
  OrtKeyValuePairs(const OrtKeyValuePairs& other) : OrtKeyValuePairs(other.entries_) {}
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;
  ~OrtKeyValuePairs() = default;

  const Entries& entries() const { return entries_; }
  /// These two last until the next change.
  const std::vector<const char*>& keys() const { return keys_; }
  const std::vector<const char*>& values() const { return values_; }

  void set(const std::string& key, const std::string& value);
  void remove(const std::string& key);

 private:
  void relist();

  Entries entries_;
  std::vector<const char*> keys_;
  std::vector<const char*> values_;
};

/// Null stands for no entries.
Entries entries_of(const OrtKeyValuePairs* pairs);
/// Takes a caller's two arrays.
Entries given_entries(const char* const* keys, const char* const* values, size_t count);
/// Returns null if there is no such key.
const char* find_entry(const Entries& entries, const std::string& key);

}  // namespace onward::ort
