#include "training/parallel/schedule.h"

#include "training/parallel/messages.h"

namespace onward::training {
namespace {

enum Tag : uint8_t { kForwardTag = Job::kFailureTag + 1, kBackwardTag, kResultTag };

}  // namespace

Schedule::Schedule(const Context& context, const StageSteps& steps,
                   const std::vector<MicroBatch>& batches, std::vector<Controls> controls,
                   RunOptions options)
    : context_(context),
      steps_(steps),
      batches_(batches),
      controls_(std::move(controls)),
      options_(std::move(options)),
      rank_(context.job.rank()),
      is_first_(rank_ % context.layout.stages() == 0),
      later_(context.layout.stages() - 1 - rank_ % context.layout.stages()),
      results_(steps.sent),
      moments_(steps.moments.size()) {
  for (size_t i = 0; steps.trains && i < context.layout.parameters().size(); ++i) {
    if (context.layout.holds(rank_, context.layout.parameters()[i]))
      sums_.add(kSum, i, context.buckets.view(i));
  }
}

void Schedule::run() {
  const size_t lead = steps_.backward ? later_ : 0;
  for (size_t i = 0; i < batches_.size() + lead; ++i) {
    if (i < batches_.size()) forward(i);
    if (steps_.backward && i >= lead) backward(i - lead);
  }
  finish_sends();
}

void Schedule::forward(size_t index) {
  NamedFeeds feeds;
  if (!is_first_) {
    feeds.add_all(kReceived,
                  unpack(context_.job.receive(rank_ - 1, kForwardTag, "the stage before")));
  }
  const bool goes_back = steps_.trains && !steps_.backward;
  if (goes_back) context_.buckets.expect_pass(controls_[index].ends_step != 0);
  const std::vector<Datum> outputs =
      compute(*steps_.forward, goes_back ? "forward and backward" : "forward", index, feeds);
  const auto rest = std::span(outputs).subspan(steps_.sent + moments_.size());
  for (size_t i = 0; i < moments_.size(); ++i) moments_[i].push_back(outputs[steps_.sent + i]);
  for (size_t i = 0; i < results_.size() && later_ == 0; ++i) results_[i].push_back(outputs[i]);
  if (later_ > 0) send(std::span(outputs).first(steps_.sent), rank_ + 1, kForwardTag);
  if (goes_back && !is_first_) send(rest, rank_ - 1, kBackwardTag);
  if (steps_.backward) held_.emplace_back(std::move(feeds)).add_all(kKept, rest);
  most_held_ = std::max({most_held_, held_.size(), size_t{1}});
}

void Schedule::backward(size_t index) {
  NamedFeeds& feeds = held_.front();
  feeds.add_all(kReturned, unpack(context_.job.receive(rank_ + 1, kBackwardTag, "the next stage")));
  context_.buckets.expect_pass(controls_[index].ends_step != 0);
  const std::vector<Datum> gradients = compute(*steps_.backward, "backward", index, feeds);
  held_.pop_front();
  if (!is_first_) send(gradients, rank_ - 1, kBackwardTag);
}

std::vector<Datum> Schedule::compute(const Session& session, std::string_view pass, size_t index,
                                     const NamedFeeds& feeds) {
  RunOptions options = options_;
  // The first rank's first micro-batch draws what one process would.
  if (const uint64_t turn = index * context_.job.size() + rank_; options.random && turn > 0)
    options.random->seed = options.random->bits(UINT64_MAX - turn)[0];
  if (&session == steps_.forward.get() && steps_.backward) {
    options.output_devices.assign(steps_.sent + moments_.size(), host_device());
    options.output_devices.resize(session.outputs().size());
  }
  std::vector<Feed> all = feeds.all();
  all.insert(all.end(), sums_.all().begin(), sums_.all().end());
  all.push_back(controls_[index].feed());
  const auto start = Profile::Clock::now();
  std::vector<Datum> outputs =
      run_step(session, batches_[index].feeds, std::move(all), options, context_.state);
  const auto time = Profile::Clock::now() - start;
  busy_time_ += time;
  if (Profile* profile = options.profile) {
    profile->events.push_back(
        {text("{} {}", pass, index), "MicroBatch", "", {}, 0, start - profile->origin, time});
  }
  return outputs;
}

void Schedule::send(std::span<const Datum> values, int to, int tag) {
  sends_.push_back(context_.job.world().send(pack(values), to, tag));
}

void Schedule::finish_sends() {
  if (sends_.empty()) return;
  context_.job.wait([&] { return std::ranges::all_of(sends_, &Pending::operator()); },
                    "the other stages");
  sends_.clear();
}

std::vector<Datum> Schedule::spread(std::vector<Datum> values) {
  if (later_ > 0) {
    values = unpack(context_.job.receive(rank_ + later_, kResultTag, "the results"));
    for (Datum& value : values) value = value.tensor().clone();
    return values;
  }
  for (int back = 1; back < context_.layout.stages(); ++back)
    send(values, rank_ - back, kResultTag);
  finish_sends();
  return values;
}

}  // namespace onward::training
