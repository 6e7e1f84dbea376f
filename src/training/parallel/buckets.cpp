#include "training/parallel/buckets.h"

#include <cstring>

namespace onward::training {

Buckets::Buckets(const Layout& layout, Job& job, const Recipe& recipe)
    : layout_(layout), job_(job), is_sharded_(recipe.settings.parallel.value().shards_optimizer) {
  const bool is_connected = connect_devices(recipe);
  job.exchange();
  job.carry_out([&] {
    for (size_t i = 0; i < layout.buckets().size(); ++i) {
      const Bucket& bucket = layout.buckets()[i];
      Collectives* collectives = is_connected && bucket.ranks.size() > 1
                                     ? connections_.at(bucket.ranks).get()
                                     : job.group_of(bucket.ranks);
      if (collectives == nullptr) continue;
      positions_[i] = own_.size();
      const auto buffer = Buffer::allocate(device_, bucket.size * size_of(bucket.dtype));
      own_.push_back({&bucket, Tensor(bucket.dtype, {bucket.size}, buffer), collectives});
    }
    clear();
  });
}

bool Buckets::connect_devices(const Recipe& recipe) {
  const Providers& providers = recipe.config.providers;
  const auto device = (*std::ranges::find_if(providers, [](const auto& provider) {
                        return !provider->features().is_internal;
                      }))->device();
  try {
    for (const Bucket& bucket : layout_.buckets()) {
      if (bucket.ranks.size() == 1 || connections_.contains(bucket.ranks)) continue;
      if (device->interconnect() == nullptr) return false;
      connections_[bucket.ranks] = job_.connect(bucket.ranks, *device->interconnect());
    }
  } catch (const Error& error) {
    if (job_.rank() == 0) {
      recipe.config.logger.write(
          Severity::kWarning, "gradients go through the host, which is slower: {}", error.what());
    }
    return false;
  }
  device_ = device;
  return true;
}

Tensor Buckets::view(size_t parameter) const {
  const auto [bucket, offset] = layout_.bucket_position(parameter);
  return own_[positions_.at(bucket)].storage.part(offset, layout_.parameters()[parameter].shape);
}

std::vector<Tensor> Buckets::own_slices() const {
  std::vector<Tensor> slices;
  for (const Own& own : own_) {
    slices.push_back(
        own.storage.part(own.bucket->slice_start(job_.rank()), {own.bucket->slice_size()}));
  }
  return slices;
}

void Buckets::clear() {
  const auto stream = device_->create_stream();
  for (const Own& own : own_) stream->clear(own.storage.address(), own.storage.byte_size());
  stream->synchronize();
}

void Buckets::expect_pass(bool is_last) {
  for (Own& own : own_) own.missing = own.bucket->parameters.size();
  next_ = is_last ? std::optional<size_t>(0) : std::nullopt;
}

void Buckets::put(size_t parameter, int64_t first, const Call& call, size_t bytes) {
  const Address target = view(parameter).part(first, {0}).address();
  if (device_ == host_device()) {
    call.team().for_ranges(static_cast<int64_t>(bytes), 0.25, [&](int64_t begin, int64_t end) {
      std::memcpy(target.pointer() + begin, call.in(0) + begin, end - begin);
    });
  } else if (bytes > 0) {
    call.run().stream(*device_).copy({target}, {call.input(0)}, bytes, 1);
  }
  if (!next_) return;
  --own_[positions_.at(layout_.bucket_position(parameter).bucket)].missing;
  while (*next_ < own_.size() && own_[*next_].missing == 0) {
    call.run().stream(*device_).synchronize();
    start_sum();
  }
}

void Buckets::start_sum() {
  Own& own = own_[next_.value()++];
  own.sum = is_sharded_ ? own.collectives->reduce_scatter(own.storage)
                        : own.collectives->all_reduce(own.storage);
}

void Buckets::finish_sums() {
  if (!next_) next_ = 0;
  while (*next_ < own_.size()) start_sum();
  next_.reset();
  job_.wait([&] { return std::ranges::all_of(own_, [](const Own& own) { return own.sum(); }); },
            "the gradients");
}

void Buckets::share_slices(FunctionRef<void(size_t)> take) {
  std::vector<Pending> gathers;
  gathers.reserve(own_.size());
  for (const Own& own : own_) gathers.push_back(own.collectives->all_gather(own.storage));
  for (size_t i = 0; i < own_.size(); ++i) {
    job_.wait(gathers[i], "the new weights");
    std::ranges::for_each(own_[i].bucket->parameters, take);
  }
}

}  // namespace onward::training
