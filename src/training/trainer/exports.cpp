// What a trainer writes for others to run: the model, its adapter, or its stages.

#include "base/memory/file.h"
#include "training/parallel/stage_files.h"
#include "training/trainer/turn.h"

namespace onward::training {

void Trainer::write_with_weights(bool with_implied, FunctionRef<void(const Tensors&)> write) const {
  std::vector<Entry> all;
  for (const Weight& weight : model().weights()) {
    if (with_implied || !model().is_implied(weight)) all.push_back({&weight});
  }
  job_->exchange();
  const Tensors tensors = gather(all, job_->rank() == 0);
  job_->on_first([&] { return write(tensors), std::string(); });
}

void Trainer::export_model(const std::filesystem::path& path,
                           const std::map<std::string, std::string>& metadata) const {
  const Turn turn(*this, "export");
  write_with_weights(true, [&](const Tensors& weights) {
    require_not_read(path, other_files_);
    model().save(path, weights, metadata);
  });
}

void Trainer::save_adapter(const std::filesystem::path& folder) const {
  const Turn turn(*this, "save_adapter");
  const std::optional<Lora>& lora = model().lora();
  require(lora.has_value(), "the trainer has no adapter; make it with 'lora', or export the model");
  write_with_weights(false, [&](const Tensors& weights) {
    adapters::write_adapter(lora.value().with(weights), folder);
  });
}

void Trainer::export_stages(const std::filesystem::path& folder) const {
  const Turn turn(*this, "export_stages");
  write_with_weights(true, [&](const Tensors& weights) {
    save_stages(recipe(model().unpacked()), cuts(), weights, folder);
  });
}

}  // namespace onward::training
