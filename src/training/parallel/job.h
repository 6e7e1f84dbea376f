// The ranks that train together, and how they keep in step or end.
#pragma once

#include <map>
#include <mutex>

#include "runtime/run.h"
#include "training/parallel/mpi.h"

namespace onward::training {

/// Ranks do things together within a Call, which starts with an exchange. That shows up any rank
/// that is elsewhere, and so what follows needs no checks. An error in an exchange reaches all
/// ranks, and leaves the job as it was. An error in what follows *breaks* it: the others are told,
/// and all that they wait for or try from then on fails.
class Job {
 public:
  class Call {
   public:
    /// `timeout` is in seconds, for each wait. Of the options, the profile and the poll are used.
    Call(Job& job, std::string name, double timeout, const RunOptions& options = {});

   private:
    std::unique_lock<std::mutex> lock_;
  };

  /// Returns this process's job. The first call starts MPI, and waits for the others.
  static std::shared_ptr<Job> join(double timeout);
  /// Returns a job of a single rank, for which nothing needs a Call.
  static std::shared_ptr<Job> alone();

  int rank() const { return world_->rank(); }
  int size() const { return world_->size(); }
  /// Returns this rank's number among the ranks on this machine.
  int local_rank() const { return local_rank_; }
  /// Returns this rank's share of the cores that it may run on.
  int own_cores() const { return own_cores_; }
  /// Tells the others why this process is about to exit.
  void note_failure(std::string reason);

  // The rest is for use within a Call.

  /// Gives each rank's text. Throws if a rank is in another call, or has ended.
  Strings exchange(const std::string& own = {});
  /// Exchanges the results of each rank's `work`. If one's throws, all ranks throw that.
  Strings exchange_results(FunctionRef<std::string()> work);
  /// Does the same for work that the first rank does alone.
  std::string on_first(FunctionRef<std::string()> work);

  /// Runs what follows an exchange.
  void carry_out(FunctionRef<void()> work);
  /// `what` is as in "the gradients".
  void wait(const Pending& pending, std::string_view what);
  /// Waits for a message.
  Tensor receive(int from, int tag, std::string_view what);

  Group& world() const { return *world_; }
  /// Returns the group of these ranks, or null to a rank that is not among them. All ranks ask for
  /// it together.
  Group* group_of(const std::vector<int>& ranks);
  /// Likewise connects these ranks' devices. If they cannot be connected, all throw.
  std::shared_ptr<Collectives> connect(const std::vector<int>& ranks, Interconnect& interconnect);
  /// Counts from 1.
  int number_trainer() { return ++trainers_; }

  /// These tags of messages are taken. The others are free.
  static constexpr int kFailureTag = 0;

 private:
  Job();

  void start(double timeout);
  void share_cores();
  Strings gather(const std::string& own);
  void abort_connections();
  void hear_of_failures();
  void poll_until_done(const Pending& pending, std::string_view what);
  void leave();

  Mpi* mpi_ = nullptr;
  std::unique_ptr<Group> world_;
  int local_rank_ = 0;
  int own_cores_;
  int trainers_ = 0;
  std::map<std::vector<int>, std::unique_ptr<Group>> groups_;
  std::map<std::pair<Interconnect*, std::vector<int>>, std::shared_ptr<Collectives>> connections_;

  std::mutex mutex_;
  std::string call_;
  double timeout_ = 0;
  RunOptions options_;
  /// Says why the job is broken, if it is.
  std::string failure_;
  std::string own_failure_;
};

}  // namespace onward::training
