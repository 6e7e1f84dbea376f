#include "training/parallel/job.h"

#include <cmath>
#include <cstring>
#include <sstream>
#include <thread>

#include "training/parallel/mpi_library.h"

namespace onward::training {
namespace {

using Clock = Profile::Clock;
using namespace std::chrono_literals;

constexpr std::string_view kEnded = "ended";

/// Most texts fit in a record of this size, and so take one operation.
constexpr size_t kRecordBytes = 128;

/// Data moves only while a rank asks for it, so a rank asks without a pause for this long. Other
/// processes may have its core in between.
constexpr auto kEagerTime = 200ms;
constexpr auto kNap = 200us;
/// Ctrl-C lets a step end, since stopping within it would break the job. Only a longer wait stops.
constexpr auto kPatience = 10s;
/// For the other ranks to print their messages, before all are stopped.
constexpr auto kGrace = 2s;

Tensor as_message(std::string_view words) {
  return Tensor::borrow(DType::kUInt8, {std::ssize(words)}, words.data()).clone();
}

/// Returns the part before the first separator, and what follows it.
std::pair<std::string, std::string> cut(const std::string& words) {
  const size_t end = words.find('\0');
  return {words.substr(0, end), words.substr(end + 1)};
}

std::string describe_current_exception() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an unknown exception";
  }
}

}  // namespace

Job::Call::Call(Job& job, std::string name, double timeout, const RunOptions& options)
    : lock_(job.mutex_) {
  job.call_ = std::move(name);
  job.timeout_ = timeout;
  job.options_ = options;
}

Job::Job() : world_(lone_group()), own_cores_(default_thread_count()) {}

std::shared_ptr<Job> Job::alone() { return std::shared_ptr<Job>(new Job); }

// It is never destroyed, since it is needed as the process exits.
std::shared_ptr<Job> Job::join(double timeout) {
  static std::mutex mutex;
  static const auto& job = *new std::shared_ptr(alone());
  static std::optional<Error> failure;
  static const int64_t process = os::process_id();
  const std::lock_guard lock(mutex);
  require(process == os::process_id() || job->size() == 1,
          "this process was forked from a rank, and cannot take its place; train in the parent");
  try {
    if (job->call_.empty()) job->start(timeout);
  } catch (const Error& error) {
    failure = error;
  }
  if (failure) throw Error(*failure);
  return job;
}

void Job::start(double timeout) {
  const Call call(*this, "the start of the job", timeout);
  mpi_ = Mpi::start();
  if (mpi_ == nullptr) return;
  mpi_->before_finalizing([this] { leave(); });
  failure_ = "not all ranks came to its start";
  world_ = mpi_->join([&](const Pending& pending) { wait(pending, "the others"); });
  failure_.clear();
  require(size() > 1 || launched_ranks() <= 1,
          "the launcher started {} ranks, but to {} each is alone; use the mpiexec that came with "
          "that library, or name the launcher's own library's folder in ONWARD_LIBRARY_PATH",
          launched_ranks(), mpi_->path());
  share_cores();
}

/// A launcher may have given each rank cores of its own.
void Job::share_cores() {
  const std::string machine = os::machine_name();
  const std::vector<int> cpus = os::allowed_cpus();
  std::string own = machine + '\0';
  for (const int cpu : cpus) own += text("{} ", cpu);
  const Strings all = exchange(own);
  int rivals = 0;
  for (int i = 0; i < size(); ++i) {
    const auto [where, list] = cut(all[i]);
    if (where != machine) continue;
    if (i < rank()) ++local_rank_;
    std::istringstream theirs(list);
    bool overlaps = cpus.empty();
    for (int cpu = 0; theirs >> cpu;) overlaps |= std::ranges::binary_search(cpus, cpu);
    if (overlaps) ++rivals;
  }
  own_cores_ = std::max(1, own_cores_ / rivals);
}

void Job::note_failure(std::string reason) {
  const std::lock_guard lock(mutex_);
  own_failure_ = std::move(reason);
}

Strings Job::gather(const std::string& own) {
  Strings all(size());
  for (size_t record = kRecordBytes; record > 0;) {
    const Tensor table = Tensor::zeros(DType::kUInt8, {static_cast<int64_t>(record) * size()});
    const auto start = [&](int of) { return table.data<char>() + of * record; };
    uint64_t length = own.size();
    std::memcpy(start(rank()), &length, sizeof length);
    own.copy(start(rank()) + sizeof length, record - sizeof length);
    wait(world_->all_gather(table), "the others");
    size_t needed = 0;
    for (int i = 0; i < size(); ++i) {
      std::memcpy(&length, start(i), sizeof length);
      needed = std::max<size_t>(needed, sizeof length + length);
      if (needed <= record) all[i].assign(start(i) + sizeof length, length);
    }
    record = needed > record ? needed : 0;
  }
  return all;
}

Strings Job::exchange(const std::string& own) {
  if (size() == 1) return {own};
  if (!failure_.empty())
    fail(ErrorCode::kFail, "the job is broken, and must be started again: {}", failure_);
  Strings all;
  carry_out([&] { all = gather(call_ + '\0' + own); });
  Strings calls;
  for (std::string& each : all) std::tie(calls.emplace_back(), each) = cut(each);
  for (int i = 0; i < size(); ++i) {
    if (calls[i] == call_) continue;
    if (calls[i] != kEnded) {
      fail(ErrorCode::kFail,
           "rank {} is in {}, but rank {} is in {}; all ranks must make the same calls in the same "
           "order, so give each the same number of batches",
           rank(), call_, i, calls[i]);
    }
    fail(ErrorCode::kFail, "rank {} is in {}, but rank {} has ended{}", rank(), call_, i,
         all[i].empty()
             ? "; all ranks must make the same calls, so give each the same number of batches"
             : " with " + all[i]);
  }
  return all;
}

// A result starts with a 0, and an error with its code plus 1.
Strings Job::exchange_results(FunctionRef<std::string()> work) {
  if (size() == 1) return {work()};
  std::string own;
  std::exception_ptr thrown;
  try {
    own = '\0' + work();
  } catch (const Error& error) {
    thrown = std::current_exception();
    own = static_cast<char>(static_cast<int>(error.code()) + 1) + std::string(error.what());
  } catch (...) {
    thrown = std::current_exception();
    own = static_cast<char>(static_cast<int>(ErrorCode::kFail) + 1) + describe_current_exception();
  }
  Strings all = exchange(own);
  if (thrown) std::rethrow_exception(thrown);
  for (int i = 0; i < size(); ++i) {
    const char mark = all[i][0];
    all[i].erase(0, 1);
    if (mark != 0) fail(static_cast<ErrorCode>(mark - 1), "on rank {}: {}", i, all[i]);
  }
  return all;
}

std::string Job::on_first(FunctionRef<std::string()> work) {
  return exchange_results([&] { return rank() == 0 ? work() : std::string(); })[0];
}

void Job::carry_out(FunctionRef<void()> work) {
  try {
    work();
  } catch (...) {
    abort_connections();
    if (size() == 1 || !failure_.empty()) throw;
    failure_ = text("rank {} failed in {}: {}", rank(), call_, describe_current_exception());
    const Tensor notice = as_message(failure_);
    for (int i = 0; i < size(); ++i) {
      if (i != rank()) world_->send(notice, i, kFailureTag);
    }
    throw;
  }
}

/// Freeing a device's memory waits for all its work, so this must come before any clean-up.
void Job::abort_connections() {
  for (const auto& [members, connection] : connections_) {
    if (connection != nullptr) connection->abort();
  }
}

void Job::hear_of_failures() {
  const auto notice = world_->receive(Group::kAnyone, kFailureTag);
  if (!notice) return;
  for (const auto end = Clock::now() + kGrace; !notice->has_arrived();) {
    if (Clock::now() > end) fail(ErrorCode::kFail, "another rank has failed; see its message");
  }
  failure_.assign(notice->bytes.data<char>(), notice->bytes.size());
  throw Error(ErrorCode::kFail, failure_);
}

void Job::poll_until_done(const Pending& pending, std::string_view what) {
  const Clock::time_point start = Clock::now();
  while (!pending()) {
    hear_of_failures();
    const auto waited = Clock::now() - start;
    if (std::chrono::duration<double>(waited).count() > timeout_) {
      fail(ErrorCode::kFail,
           "rank {} has waited {} s for {}, in {}; another rank is dead, stuck or cut off, or else "
           "raise 'timeout'",
           rank(), timeout_, what, call_);
    }
    if (waited > kPatience && options_.poll) options_.poll();
    waited < kEagerTime ? std::this_thread::yield()
                        : std::this_thread::sleep_for(waited < kPatience ? kNap : 25 * kNap);
  }
}

void Job::wait(const Pending& pending, std::string_view what) {
  const Clock::time_point start = Clock::now();
  try {
    poll_until_done(pending, what);
  } catch (...) {
    abort_connections();
    throw;
  }
  if (Profile* profile = options_.profile) {
    profile->events.push_back({text("waiting for {}", what),
                               "Wait",
                               "MPI",
                               {},
                               0,
                               start - profile->origin,
                               Clock::now() - start});
  }
}

Tensor Job::receive(int from, int tag, std::string_view what) {
  std::optional<Group::Incoming> message;
  wait(
      [&] { return (message || (message = world_->receive(from, tag))) && message->has_arrived(); },
      what);
  return message.value().bytes;
}

// Groups are kept for later trainers, since freeing one takes all its members.
Group* Job::group_of(const std::vector<int>& ranks) {
  const bool is_member = std::ranges::count(ranks, rank()) > 0;
  const auto [it, is_new] = groups_.try_emplace(ranks);
  if (is_new && ranks.size() > 1) it->second = world_->split(is_member);
  if (is_new && ranks.size() == 1 && is_member) it->second = lone_group();
  return it->second.get();
}

std::shared_ptr<Collectives> Job::connect(const std::vector<int>& ranks,
                                          Interconnect& interconnect) {
  const auto known = connections_.find({&interconnect, ranks});
  const Strings lacks = exchange(known == connections_.end() ? "yes" : "");
  if (std::ranges::count(lacks, "yes") == 0) return known->second;
  const std::string key = exchange_results([&] {
    interconnect.open();
    return rank() == ranks[0] ? interconnect.make_key() : std::string();
  })[ranks[0]];
  std::shared_ptr<Collectives> connection;
  exchange_results([&] {
    const auto group_rank = static_cast<int>(std::ranges::find(ranks, rank()) - ranks.begin());
    if (group_rank < std::ssize(ranks))
      connection = interconnect.connect(key, group_rank, static_cast<int>(ranks.size()));
    return std::string();
  });
  return connections_[{&interconnect, ranks}] = connection;
}

/// A rank that is done keeps saying so, to whatever the others try, until they are done too. After
/// a failure it does not wait long, since they may be waiting for it in a call of their own to MPI.
void Job::leave() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock() && failure_.empty()) failure_ = "a thread was in the middle of " + call_;
  if (failure_.empty()) {
    call_ = "the end of the program";
    timeout_ = own_failure_.empty() ? HUGE_VAL : std::chrono::duration<double>(kGrace).count();
    options_ = {};
    const std::string own = text("{}{}{}", kEnded, '\0', own_failure_);
    try {
      while (!std::ranges::all_of(gather(own),
                                  [](const auto& each) { return cut(each).first == kEnded; })) {
      }
      return;
    } catch (const std::exception& error) {
      failure_ =
          own_failure_.empty() ? error.what() : text("rank {} raised {}", rank(), own_failure_);
    }
  }
  std::fputs(text("onward: ending the job: {}\n", failure_).c_str(), stderr);
  std::fflush(nullptr);
  std::this_thread::sleep_for(kGrace);
  mpi_->abort();
}

}  // namespace onward::training
