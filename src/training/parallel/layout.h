// Which rank holds what.
#pragma once

#include "training/parallel/stages.h"

namespace onward::training {

/// Elements `begin` to `end` of a tensor.
struct Piece {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// A Bucket is a vector in which the gradients of some parameters lie side by side, to be summed at
/// once.
struct Bucket {
  /// These ranks hold the parameters. Each has an equal slice of the bucket.
  std::vector<int> ranks;
  DType dtype;
  int64_t size = 0;
  std::vector<size_t> parameters = {};

  int64_t slice_size() const { return size / std::ssize(ranks); }
  /// Returns where a member's slice starts.
  int64_t slice_start(int rank) const;
};

/// It is the same on all ranks. A pipeline's stages are neighbouring ranks, and a *replica*.
class Layout {
 public:
  /// A BucketPosition says where a parameter lies among the buckets.
  struct BucketPosition {
    size_t bucket;
    int64_t offset;
  };

  /// `training` is cut at `cuts`.
  Layout(const Recipe& recipe, const Stages& training, const std::vector<Strings>& cuts, int ranks);

  int stages() const { return stages_; }
  /// Returns the weights that train and that the loss depends on, in the model's order.
  const std::vector<Weight>& parameters() const { return parameters_; }
  /// Throws if it is no parameter.
  size_t index_of(const Weight& parameter) const { return indices_.at(parameter.name); }
  /// Returns the buckets, in the order in which a backward pass fills them.
  const std::vector<Bucket>& buckets() const { return buckets_; }
  const BucketPosition& bucket_position(size_t parameter) const {
    return bucket_positions_[parameter];
  }

  /// Returns the ranks that hold the weight, in order.
  std::vector<int> holders(const Weight& weight) const;
  bool holds(int rank, const Weight& weight) const {
    return stages_of_.at(weight.name).contains(rank % stages_);
  }
  /// Returns what a rank updates of a parameter, and has the optimizer's slots for. It may be
  /// nothing.
  Piece piece(int rank, size_t parameter) const;

 private:
  void fill_buckets(const StepGraph& whole, double bucket_bytes);

  int ranks_;
  int stages_;
  bool is_sharded_;
  std::vector<Weight> parameters_;
  std::map<std::string, size_t> indices_;
  /// Holds the stages that use each weight.
  std::map<std::string, std::set<int>> stages_of_;
  std::vector<Bucket> buckets_;
  std::vector<BucketPosition> bucket_positions_;
};

}  // namespace onward::training
