// Calling onnxruntime's table with arguments that are read from words.
//
// A function's parameters say how to read them, and a word that is missing counts as empty:
// - A number or an enumerator is written in decimal.
// - A string is the word itself.
// - An object is the one of its type that has so many newer ones.
// - What a function returns through a pointer needs no word. If it is an object, it is kept.
// - A list is its items with commas between them, and a buffer is its size.
// The word "null" is a null pointer. For a list or a buffer, a size may follow it, as in "null3".
#pragma once

#include <deque>
#include <functional>
#include <typeindex>

#include "ort_api/abi/tables.h"
#include "target.h"

namespace onward::fuzz {

/// Splits at each `separator`. An empty text has no pieces.
Strings pieces_of(std::string_view text, char separator);

/// An Array has exactly the memory that its size says, unless it is null.
template <class T>
struct Array {
  T* data;
  size_t size;
};
/// This is an Array for a function to fill.
template <class T>
struct Room : Array<T> {};

/// A Caller keeps the objects that its calls have made, and releases them in the end.
class Caller {
 public:
  using Call = std::function<void(Caller&)>;
  using Release = void (*)(void*);

  /// Holds the functions by name, and those that release objects by the objects' type.
  struct Calls {
    std::map<std::string, Call> by_name;
    std::map<std::type_index, Release> releases;

    template <class Result, class... Parameters>
    void add(const char* name, Result (*function)(Parameters...)) {
      by_name[name] = [function](Caller& caller) {
        // The braces have the arguments read in their order.
        Invocation<Result, Parameters...>{caller, function, caller.next<Parameters>()...};
      };
    }
  };

  /// The `file` is what the functions that read an adapter get.
  Caller(const Calls& calls, std::string_view file) : calls_(calls), file_(file) {}
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller();

  /// Takes a function's name and its arguments, with spaces between them.
  void call(std::string_view line);

  std::string_view file() const { return file_; }
  /// Returns zeros that outlive all objects.
  void* memory(size_t bytes);
  void keep(std::type_index type, void* object, bool is_owned = true);
  /// Says that an object is released or given away. Those that are only borrowed go with it.
  void forget(const void* object);
  void release_all(std::type_index type);

 private:
  struct Object {
    std::type_index type;
    void* pointer;
    bool is_owned;
  };

  template <class Result, class... Parameters>
  struct Invocation {
    Invocation(Caller& caller, Result (*function)(Parameters...), Parameters... arguments) {
      if constexpr (std::is_same_v<Result, ort::OrtStatus*>) {
        caller.finish(function(arguments...));
      } else {
        function(arguments...);
        caller.finish(nullptr);
      }
    }
  };

  template <class T>
  T next() {
    if constexpr (std::is_same_v<T, Caller*>) {
      return this;
    } else {
      return read(std::type_identity<T>(), next_word());
    }
  }

  template <class T>
  T read(std::type_identity<T>, const std::string& word) {
    return static_cast<T>(number_in(word));
  }
  const char* read(std::type_identity<const char*>, const std::string& word);

  template <class T>
  T* read(std::type_identity<T*>, const std::string& word) {
    if (word == "null") return nullptr;
    if constexpr (std::is_class_v<T>) {
      return static_cast<T*>(find(typeid(T*), typeid(std::remove_const_t<T>*), word));
    } else {
      T* result = static_cast<T*>(memory(sizeof(T)));  // NOLINT(bugprone-sizeof-expression)
      using Made = std::remove_pointer_t<T>;
      if constexpr (std::is_same_v<T, char*> || std::is_same_v<T, const char*>) {
        expect(typeid(char*), result, !std::is_const_v<Made>);
      } else if constexpr (std::is_class_v<Made>) {
        expect(typeid(std::remove_const_t<Made>*), result, !std::is_const_v<Made>);
      }
      return result;
    }
  }

  template <class T>
  Array<T> read(std::type_identity<Array<T>>, const std::string& word) {
    if (const auto size = size_after_null(word)) return {nullptr, *size};
    const Strings items = pieces_of(word, ',');
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the items may be pointers.
    const Array<T> array = {static_cast<T*>(memory(items.size() * sizeof(T))), items.size()};
    for (size_t i = 0; i < items.size(); ++i)
      array.data[i] = read(std::type_identity<T>(), items[i]);
    return array;
  }

  template <class T>
  Room<T> read(std::type_identity<Room<T>>, const std::string& word) {
    if (const auto size = size_after_null(word)) return {{nullptr, *size}};
    const size_t size = static_cast<size_t>(number_in(word)) % 4096;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the items may be pointers.
    return {{static_cast<T*>(memory(size * sizeof(T))), size}};
  }

  static int64_t number_in(std::string_view word);
  static std::optional<size_t> size_after_null(std::string_view word);
  std::string next_word();
  /// `wanted` may point to const, and only then is an object that is borrowed a candidate.
  void* find(std::type_index wanted, std::type_index type, std::string_view word) const;
  /// Notes where the current call is to put an object or a string.
  void expect(std::type_index type, void* place, bool is_owned);
  void finish(ort::OrtStatus* status);

  const Calls& calls_;
  std::string_view file_;
  std::deque<std::string> words_;
  std::vector<Object> objects_;
  std::vector<Object> results_;
  std::vector<std::shared_ptr<void>> memory_;
};

const ort::OrtApi& ort_table();

}  // namespace onward::fuzz
