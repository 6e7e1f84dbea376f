// Operators on text.

#include "ops/families.h"

namespace onward::ops {
namespace {

/// The output has the input's shape, with an axis for the pieces of each string.
void pieces_shapes(Inference& c) {
  Dims shape = c.shape(0);
  shape.push_back(Dim::unknown());
  c.set_shape(std::move(shape));
  c.set_shape(c.shape(0), 1);
}

/// Gives the output the input's shape, with a last axis of another length.
void set_row_length(Inference& c, Dim length) {
  require(c.rank(0) == 1 || c.rank(0) == 2, "expected the input to have rank 1 or 2, got shape {}",
          c.shape(0));
  Dims shape = c.shape(0);
  shape.back() = std::move(length);
  c.set_shape(std::move(shape));
}

void tf_idf_shapes(Inference& c) {
  const Ints& indexes = c.node.ints("ngram_indexes");
  require(!indexes.empty(), "the attribute 'ngram_indexes' is required, but missing");
  set_row_length(c, Dim(std::ranges::max(indexes)) + 1);
}

}  // namespace

void define_strings(OpRegistry& ops) {
  ops.add({.name = "StringConcat",
           .since = 20,
           .signature = "string, string -> string",
           .shapes = broadcast_shapes});
  ops.add({.name = "StringSplit",
           .since = 20,
           .signature = "string -> string, int64",
           .attributes = {{"delimiter", ""}, "maxsplit"},
           .traits = kDynamic,
           .shapes = pieces_shapes});
  ops.add({.name = "StringNormalizer",
           .since = 10,
           .signature = "string -> string",
           .attributes = {{"case_change_action", "NONE"},
                          {"is_case_sensitive", 0},
                          {"locale", ""},
                          "stopwords"},
           .traits = kDynamic,
           .shapes = [](Inference& c) { set_row_length(c, Dim::unknown()); }});
  ops.add({.name = "RegexFullMatch",
           .since = 20,
           .signature = "string -> bool",
           .attributes = {"pattern"},
           .shapes = same_shape});
  ops.add({.name = "com.microsoft.Tokenizer",
           .signature = "string -> string",
           .attributes = {"mark", "mincharnum", "pad_value", "separators", "tokenexp"},
           .traits = kDynamic,
           .shapes = pieces_shapes});
  // Its input's length differs for nearly every text. Being dynamic spares what follows it from
  // being planned again for each.
  ops.add(
      {.name = "TfIdfVectorizer",
       .since = 9,
       .signature = "any -> float32",
       .attributes = {"mode", "min_gram_length", "max_gram_length", "max_skip_count",
                      "ngram_counts", "ngram_indexes", "pool_int64s", "pool_strings", "weights"},
       .traits = kDynamic,
       .shapes = tf_idf_shapes});
}

}  // namespace onward::ops
