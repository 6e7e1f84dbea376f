#include "training/parallel/mpi.h"

#include <climits>
#include <condition_variable>
#include <cstring>
#include <list>
#include <thread>

#include "base/error.h"
#include "training/parallel/mpi_api.h"
#include "training/parallel/mpi_library.h"

namespace onward::training {
namespace {

/// MPI counts in an int.
constexpr size_t kLongestBroadcast = size_t{1} << 30;

/// Most libraries move data only while they are called. This often keeps a network's buffers full,
/// and takes little from a core that computes.
constexpr std::chrono::microseconds kProgressPeriod(1000);

int count_of(int64_t count) {
  require(count <= INT_MAX,
          "{} items are too many for one MPI message; use more micro-batches, or smaller buckets",
          count);
  return static_cast<int>(count);
}

template <class Handle>
class Library final : public Mpi {
 public:
  Library(SharedLibrary& library, const mpi::Constants<Handle>& constants)
      : f_(library), c_(constants), path_(library.path()) {
    int flag = 0;
    f_.MPI_Finalized(&flag);
    require(flag == 0, "MPI has been finalized, and cannot start again; train before that");
    f_.MPI_Initialized(&flag);
    int level = 0;
    if (flag == 0) {
      check(f_.MPI_Init_thread(nullptr, nullptr, c_.threads_take_turns, &level));
      instance_ = this;
      std::atexit([] { instance_->finalize(); });
    }
    check(f_.MPI_Query_thread(&level));
    if (level >= c_.threads_take_turns) std::thread([this] { keep_going(); }).detach();
  }

  std::string path() const override { return path_; }

  std::unique_ptr<Group> join(FunctionRef<void(const Pending&)> wait) override {
    wait(start({}, [&](Handle* request) { return f_.MPI_Comm_idup(c_.world, &world_, request); }));
    return std::make_unique<Communicator>(*this, world_);
  }

  // Finalizing starts by deleting the attributes of MPI_COMM_SELF.
  void before_finalizing(std::function<void()> last_words) override {
    last_words_ = std::move(last_words);
    const auto copy = [](Handle, int, void*, void*, void*, int* copies) { return *copies = 0; };
    const auto erase = [](Handle, int, void* self, void*) {
      static_cast<Library*>(self)->last_words_();
      return 0;
    };
    int key = 0;
    check(f_.MPI_Comm_create_keyval(copy, erase, &key, nullptr));
    check(f_.MPI_Comm_set_attr(c_.self, key, this));
  }

  void abort() override {
    const std::lock_guard lock(mutex_);
    f_.MPI_Abort(c_.world, 1);
  }

 private:
  struct Flight {
    Tensor tensor;
    std::function<void()> land;
    Handle request = {};
    std::optional<int> result = {};
  };

  class Communicator final : public Group {
   public:
    Communicator(Library& library, Handle handle)
        : library_(library), f_(library.f_), c_(library.c_), handle_(handle) {
      const std::lock_guard lock(library.mutex_);
      library.check(f_.MPI_Comm_set_errhandler(handle, c_.errors_return));
      library.check(f_.MPI_Comm_rank(handle, &rank_));
      library.check(f_.MPI_Comm_size(handle, &size_));
    }

    int rank() const override { return rank_; }
    int size() const override { return size_; }

    Pending all_reduce(const Tensor& x) override {
      return library_.start({x}, [&](Handle* request) {
        return f_.MPI_Iallreduce(in_place(), x.bytes(), count_of(x.size()), type_of(x), c_.sum,
                                 handle_, request);
      });
    }

    // MPI leaves the result at the start.
    Pending reduce_scatter(const Tensor& x) override {
      const auto land = [start = x.bytes(), slice = x.byte_size() / size_, rank = rank_] {
        if (rank > 0) std::memcpy(start + rank * slice, start, slice);
      };
      return library_.start({x, land}, [&](Handle* request) {
        return f_.MPI_Ireduce_scatter_block(in_place(), x.bytes(), count_of(x.size() / size_),
                                            type_of(x), c_.sum, handle_, request);
      });
    }

    Pending all_gather(const Tensor& x) override {
      return library_.start({x}, [&](Handle* request) {
        return f_.MPI_Iallgather(in_place(), 0, type_of(x), x.bytes(), count_of(x.size() / size_),
                                 type_of(x), handle_, request);
      });
    }

    Pending broadcast(const Tensor& x, int root) override {
      std::vector<Pending> parts;
      for (size_t at = 0; at < x.byte_size(); at += kLongestBroadcast) {
        parts.push_back(library_.start({x}, [&](Handle* request) {
          const auto bytes = static_cast<int>(std::min(kLongestBroadcast, x.byte_size() - at));
          return f_.MPI_Ibcast(x.bytes() + at, bytes, c_.byte, root, handle_, request);
        }));
      }
      return [parts] { return std::ranges::all_of(parts, &Pending::operator()); };
    }

    Pending send(const Tensor& bytes, int to, int tag) override {
      return library_.start({bytes}, [&](Handle* request) {
        return f_.MPI_Isend(bytes.bytes(), count_of(bytes.size()), c_.byte, to, tag, handle_,
                            request);
      });
    }

    std::optional<Incoming> receive(int from, int tag) override {
      int count = 0;
      Handle message = {};
      {
        const std::lock_guard lock(library_.mutex_);
        int is_there = 0;
        mpi::Status status = {};
        library_.check(f_.MPI_Improbe(from == kAnyone ? c_.any_source : from, tag, handle_,
                                      &is_there, &message, &status));
        if (is_there == 0) return std::nullopt;
        library_.check(f_.MPI_Get_count(&status, c_.byte, &count));
      }
      const Tensor bytes(DType::kUInt8, {count});
      return Incoming{bytes, library_.start({bytes}, [&](Handle* request) {
                        return f_.MPI_Imrecv(bytes.bytes(), count, c_.byte, &message, request);
                      })};
    }

    std::unique_ptr<Group> split(bool joins) override {
      Handle part = {};
      {
        const std::lock_guard lock(library_.mutex_);
        library_.check(f_.MPI_Comm_split(handle_, joins ? 1 : 0, rank_, &part));
        if (!joins) library_.check(f_.MPI_Comm_free(&part));
      }
      return joins ? std::make_unique<Communicator>(library_, part) : nullptr;
    }

   private:
    const void* in_place() const { return reinterpret_cast<const void*>(c_.in_place); }

    Handle type_of(const Tensor& x) const {
      if (x.dtype() == DType::kUInt8) return c_.byte;
      return x.dtype() == DType::kFloat64 ? c_.float64 : c_.float32;
    }

    Library& library_;
    const mpi::Functions<Handle>& f_;
    const mpi::Constants<Handle>& c_;
    Handle handle_;
    int rank_ = 0;
    int size_ = 0;
  };

  void check(int result) const {
    if (result == 0) return;
    std::array<char, mpi::kLongestError> words = {};
    int length = 0;
    f_.MPI_Error_string(result, words.data(), &length);
    fail(ErrorCode::kFail, "MPI failed; check that all ranks are alive and reach each other: {}",
         words.data());
  }

  Pending start(Flight given, FunctionRef<int(Handle*)> call) {
    const auto flight = std::make_shared<Flight>(std::move(given));
    const std::lock_guard lock(mutex_);
    check(call(&flight->request));
    flights_.push_back(flight);
    if (flights_.size() == 1) has_flights_.notify_one();
    return [this, flight] {
      const std::lock_guard lock(mutex_);
      if (!flight->result) advance();
      if (flight->result) check(*flight->result);
      return flight->result.has_value();
    };
  }

  void advance() {
    flights_.remove_if([&](const auto& flight) {
      int has_ended = 0;
      mpi::Status status = {};
      const int result = f_.MPI_Test(&flight->request, &has_ended, &status);
      if (result == 0 && has_ended == 0) return false;
      if (flight->land) flight->land();
      if (result == 0) flight->tensor = {};
      flight->result = result;
      return true;
    });
  }

  /// With nothing in flight, it makes no call that could meet one of the program's.
  [[noreturn]] void keep_going() {
    for (std::unique_lock lock(mutex_);; advance()) {
      has_flights_.wait(lock, [&] { return !flights_.empty(); });
      lock.unlock();
      std::this_thread::sleep_for(kProgressPeriod);
      lock.lock();
    }
  }

  void finalize() {
    int has_finalized = 0;
    if (process_ == os::process_id() && f_.MPI_Finalized(&has_finalized) == 0 && has_finalized == 0)
      f_.MPI_Finalize();
  }

  static inline Library* instance_ = nullptr;

  mpi::Functions<Handle> f_;
  mpi::Constants<Handle> c_;
  std::string path_;
  int64_t process_ = os::process_id();
  Handle world_ = {};
  std::function<void()> last_words_;

  std::mutex mutex_;
  std::condition_variable has_flights_;
  std::list<std::shared_ptr<Flight>> flights_;
};

/// A program that was linked with Open MPI has its own copies of the symbols.
mpi::Constants<void*> open_mpi_constants(SharedLibrary& library) {
  const auto at = [&](const char* symbol) {
    void* address = SharedLibrary::program().find(symbol);
    if (address == nullptr) library.bind(address, symbol);
    return address;
  };
  const auto& c = mpi::kOpenMpi;
  return {at(c.world), at(c.self),          at(c.byte), at(c.float32), at(c.float64),
          at(c.sum),   at(c.errors_return), c.in_place, c.any_source,  c.threads_take_turns};
}

bool has_standard_abi(SharedLibrary& library) {
  if (!library.has("MPI_Abi_get_version")) return false;
  int (*get_version)(int*, int*) = nullptr;
  library.bind(get_version, "MPI_Abi_get_version");
  int major = 0;
  int minor = 0;
  return get_version(&major, &minor) == 0 && major > 0;
}

}  // namespace

// It is never destroyed, since it is needed as the process exits.
Mpi* Mpi::start() {
  std::optional<SharedLibrary> library = find_mpi();
  if (!library) return nullptr;
  try {
    if (has_standard_abi(*library)) return new Library<intptr_t>(*library, mpi::kStandard);
    if (library->has(mpi::kOpenMpi.world))
      return new Library<void*>(*library, open_mpi_constants(*library));
    return new Library<int>(*library, mpi::kMpich);
  } catch (const Unavailable& lacking) {
    fail(ErrorCode::kFail, "{}; use one of MPI 3 or later", lacking.reason);
  }
}

}  // namespace onward::training
