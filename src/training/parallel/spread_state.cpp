#include "training/parallel/spread_state.h"

namespace onward::training {

Piece SpreadState::piece(int rank, const Entry& entry) const {
  const Weight& weight = *entry.weight;
  if (!entry.slot.empty() && entry.slot != kAccumulated)
    return layout_.piece(rank, layout_.index_of(weight));
  return {0, layout_.holds(rank, weight) ? product(weight.shape) : 0};
}

size_t SpreadState::held_bytes(const Entry& entry) const {
  return piece(job_.rank(), entry).size() > 0 ? state_.get(entry.name()).byte_size() : 0;
}

Tensor SpreadState::get(const Entry& entry) const {
  const Weight& weight = *entry.weight;
  const int64_t size = product(weight.shape);
  if (entry.slot == kAccumulated) {
    Tensor sum = Tensor::zeros(weight.dtype(), weight.shape);
    if (layout_.holds(job_.rank(), weight)) sum.copy_from(buckets_.view(layout_.index_of(weight)));
    job_.wait(job_.world().all_reduce(sum), "a gradient");
    return sum;
  }
  bool is_everywhere = size > 0;
  for (int rank = 0; rank < job_.size(); ++rank) is_everywhere &= piece(rank, entry).size() == size;
  if (is_everywhere) return state_.get(entry.name()).on_host().reshaped(weight.shape);

  Tensor whole(weight.dtype(), weight.shape);
  int64_t done = 0;
  for (int rank = 0; done < size; ++rank) {
    const Piece next = piece(rank, entry);
    if (next.size() == 0) continue;
    const Tensor part = whole.part(next.begin, {next.size()});
    if (rank == job_.rank()) part.copy_from(state_.get(entry.name()));
    job_.wait(job_.world().broadcast(part, rank), "a tensor");
    done = next.end;
  }
  return whole;
}

void SpreadState::set(const Entry& entry, const Tensor* given) const {
  const Weight& weight = *entry.weight;
  const int rank = job_.rank();
  const Tensor whole = rank == 0 ? given->clone() : Tensor(weight.dtype(), weight.shape);
  job_.wait(job_.world().broadcast(whole, 0), "a tensor");
  if (!layout_.holds(rank, weight)) return;
  if (entry.slot.empty()) return state_.set(weight.name, whole);
  if (entry.slot == kAccumulated) {
    const bool is_first = layout_.holders(weight)[0] == rank;
    return buckets_.view(layout_.index_of(weight))
        .copy_from(is_first ? whole : Tensor::zeros(weight.dtype(), weight.shape));
  }
  if (const Piece own = piece(rank, entry); own.size() > 0)
    state_.get(entry.name()).copy_from(whole.part(own.begin, {own.size()}));
}

}  // namespace onward::training
