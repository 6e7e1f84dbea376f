// Filling a slot of a table with a C++ function.
//
// `serve<&OrtApi::Name>(lambda)` takes a lambda with no captures, whose parameters say what the
// slot's arguments must be. A reference, a `const std::string&` or a `const Path&` stands for a
// pointer that must not be null, and a pointer may be. What the lambda throws becomes the status. A
// slot that has no status to return gives zero instead.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "ort_api/abi/tables.h"
#include "ort_api/objects/status.h"

namespace onward::ort {

using Path = std::filesystem::path;

/// This is the process's one table of its type. `api_base` fills it in.
template <class Table>
Table& table() {
  static Table own;
  return own;
}

namespace detail {

template <class Table, class Slot>
const char* slot_name(Slot Table::*slot) {
  const auto address = [](const auto& part) { return reinterpret_cast<uintptr_t>(&part); };
  const Table& own = table<Table>();
  return Table::kSlotNames[(address(own.*slot) - address(own)) / sizeof(void*)];
}

/// `position` counts from 0.
[[noreturn]] void refuse_null(const char* function, size_t position);

template <class Wanted, class Given>
decltype(auto) as_parameter(Given given, const char* (*function)(), size_t position) {
  using Plain = std::remove_cvref_t<Wanted>;
  if constexpr (std::is_reference_v<Wanted>) {
    if (given == nullptr) refuse_null(function(), position);
    if constexpr (std::is_same_v<Plain, std::string> || std::is_same_v<Plain, Path>) {
      return Plain(given);
    } else {
      return *given;
    }
  } else {
    return given;
  }
}

template <auto kSlot, class Work, class Slot = decltype(kSlot),
          class Method = decltype(&Work::operator())>
struct Entry;

template <auto kSlot, class Work, class Table, class Result, class... Given, class Made,
          class... Wanted>
struct Entry<kSlot, Work, Result (*Table::*)(Given...), Made (Work::*)(Wanted...) const> {
  static void install() { table<Table>().*kSlot = call; }

  static const char* name() { return slot_name(kSlot); }

  template <size_t... kPositions>
  static Made convert(std::index_sequence<kPositions...>, Given... given) {
    return Work()(as_parameter<Wanted>(given, name, kPositions)...);
  }

  static Result call(Given... given) noexcept {
    try {
      if constexpr (std::is_void_v<Made>) {
        convert(std::index_sequence_for<Given...>(), given...);
        return Result();
      } else {
        return convert(std::index_sequence_for<Given...>(), given...);
      }
    } catch (...) {
      if constexpr (std::is_same_v<Result, OrtStatus*>) {
        return status_of(std::current_exception());
      } else {
        return Result();
      }
    }
  }
};

}  // namespace detail

template <auto... kSlots, class Work>
void serve(Work) {
  (detail::Entry<kSlots, Work>::install(), ...);
}

/// Serves the slots that create an object from nothing, and that release it.
template <auto kCreate, auto kRelease, class Object>
void serve_lifetime() {
  serve<kCreate>([](Object*& out) { out = new Object(); });
  serve<kRelease>([](Object* object) { delete object; });
}

/// An array may be null if it is empty. `what` names it in the error.
template <class T>
std::span<T> given(T* items, size_t count, std::string_view what) {
  require(items != nullptr || count == 0, "expected {} {}, got a null array", count, what);
  return {items, count};
}

/// Does that for an array of pointers, none of which may be null.
template <class T>
std::span<T> all_given(T* items, size_t count, std::string_view what) {
  for (size_t i = 0; i < count; ++i)
    require(given(items, count, what)[i] != nullptr, "item {} of the {} is null", i, what);
  return {items, count};
}

/// Returns the item at an index that a caller has given.
template <class List>
auto& item_at(List& list, size_t index, std::string_view what) {
  require(index < list.size(), "there are {} {}, so there is none at index {}", list.size(), what,
          index);
  return list[index];
}

/// Copies a list into the caller's array of `room` items.
template <class T, class List>
void fill_array(const List& list, T* items, size_t room, std::string_view what) {
  require(room >= list.size(), "expected room for {} {}, got room for {}", list.size(), what, room);
  std::copy(list.begin(), list.end(), given(items, list.size(), what).begin());
}

/// Sets `size` to the list's, and copies the list into `items` unless that is null. Throws if the
/// old `size` was too small for that.
template <class T, class List>
void fill_or_measure(const List& list, T* items, size_t& size, std::string_view what) {
  const size_t room = std::exchange(size, list.size());
  if (items != nullptr) fill_array(list, items, room, what);
}

/// Does that for a string, with its terminator.
inline void fill_or_measure(const std::string& string, char* bytes, size_t& size) {
  fill_or_measure(std::span(string.c_str(), string.size() + 1), bytes, size, "bytes");
}

}  // namespace onward::ort
