// Choosing a language model's next tokens where its logits are, so that only their ids reach the
// host.
#pragma once

#include <cstdint>

namespace onward::ops {

/// Takes logits of shape [rows, vocabulary], a TokenDraw for each row as [rows, 5], and ScoreEdits
/// as [rows, any number, 4]. Gives each row's token, or -1 if each score is minus infinity or NaN.
constexpr const char* kChooseTokens = "onward.ChooseTokens";

/// A token's weight is exp((score - best score) / temperature). Only the `top_k` best stay, unless
/// that is 0. Of those, only the best whose weights reach the share `top_p` stay, and then only
/// those with a weight of `min_p` or more. The token is the one within whose weight the running sum
/// reaches the share `position`. That sum starts at the best token if `top_k` or `top_p` can cut
/// any, and otherwise at token 0.
struct TokenDraw {
  float temperature = 1;
  float top_k = 1;
  float top_p = 1;
  float min_p = 0;
  float position = 0;
};

/// A ScoreEdit adds `before` to a token's score, divides it by the penalty or multiplies it if it
/// is negative, and adds `after`. A row names each token once at most, and -1 names none.
struct ScoreEdit {
  float token = -1;
  float before = 0;
  float penalty = 1;
  float after = 0;
};

}  // namespace onward::ops
