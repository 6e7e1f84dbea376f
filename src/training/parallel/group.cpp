#include "training/parallel/group.h"

#include "base/error.h"

namespace onward::training {
namespace {

bool has_ended() { return true; }

class LoneGroup final : public Group {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  Pending all_reduce(const Tensor&) override { return has_ended; }
  Pending reduce_scatter(const Tensor&) override { return has_ended; }
  Pending all_gather(const Tensor&) override { return has_ended; }
  Pending broadcast(const Tensor&, int) override { return has_ended; }
  Pending send(const Tensor&, int to, int) override {
    fail(ErrorCode::kFail, "there is no rank {} to send to", to);
  }
  std::optional<Incoming> receive(int, int) override { return std::nullopt; }
  std::unique_ptr<Group> split(bool joins) override { return joins ? lone_group() : nullptr; }
};

}  // namespace

std::unique_ptr<Group> lone_group() { return std::make_unique<LoneGroup>(); }

}  // namespace onward::training
