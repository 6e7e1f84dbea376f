// training.h, for C++17 or later. That header says what each call does.
#pragma once

#include <onward/training.h>

#include <onward/onward.hpp>

namespace onward {
inline namespace v1 {

inline void set_seed(uint64_t seed) { onward_set_seed(seed); }

class Trainer : public detail::Owner<OnwardTrainer, onward_trainer_destroy> {
 public:
  using Batch = std::vector<Session::Input>;

  struct Result {
    double loss = 0;
    /// These are the values of the settings' "extra_outputs".
    std::vector<Value> outputs = {};
  };

  Trainer(const std::filesystem::path& path, const std::string& settings,
          const Options& options = {})
      : Owner(made(onward_trainer_from_file, detail::utf8(path).c_str(), settings.c_str(),
                   options.handle())) {}
  Trainer(const void* data, size_t bytes, const std::string& settings, const Options& options = {})
      : Owner(made(onward_trainer_from_bytes, data, bytes, settings.c_str(), options.handle())) {}

  std::vector<Port> inputs() const { return detail::ports(onward_trainer_input, handle()); }

  Result train_step(const Batch& batch, double loss_scale = 0,
                    const RunOptions* options = nullptr) {
    return step(onward_trainer_train_step, batch, options, loss_scale);
  }
  Result eval_step(const Batch& batch, const RunOptions* options = nullptr) {
    return step(onward_trainer_eval_step, batch, options);
  }

  double figure(const std::string& name) const {
    double number = 0;
    detail::check(onward_trainer_figure(handle(), name.c_str(), &number));
    return number;
  }

  std::vector<std::string> parameter_names() const {
    std::vector<std::string> names;
    while (const char* name = onward_trainer_parameter_name(handle(), names.size()))
      names.emplace_back(name);
    return names;
  }
  Value weight(const std::string& name) const {
    OnwardValue* tensor = nullptr;
    detail::check(onward_trainer_get_weight(handle(), name.c_str(), &tensor));
    return Value(tensor);
  }
  void set_weight(const std::string& name, const Value& tensor) {
    detail::check(onward_trainer_set_weight(handle(), name.c_str(), tensor.handle()));
  }

  void save_checkpoint(const std::filesystem::path& path) const {
    detail::check(onward_trainer_save_checkpoint(handle(), detail::utf8(path).c_str()));
  }
  void load_checkpoint(const std::filesystem::path& path, bool strict = true) {
    detail::check(
        onward_trainer_load_checkpoint(handle(), detail::utf8(path).c_str(), strict ? 1 : 0));
  }
  void export_model(const std::filesystem::path& path) const {
    detail::check(onward_trainer_export(handle(), detail::utf8(path).c_str()));
  }
  void save_adapter(const std::filesystem::path& folder) const {
    detail::check(onward_trainer_save_adapter(handle(), detail::utf8(folder).c_str()));
  }

 private:
  template <class Step, class... More>
  Result step(Step function, const Batch& batch, const RunOptions* options, More... more) {
    const detail::Feeds feeds(batch);
    std::vector<OnwardValue*> handles(onward_trainer_extra_output_count(handle()));
    Result result;
    result.outputs.reserve(handles.size());
    detail::check(function(handle(), detail::handle_of(options), feeds.names.data(),
                           feeds.values.data(), batch.size(), more..., &result.loss,
                           handles.data()));
    for (OnwardValue* output : handles) result.outputs.emplace_back(output);
    return result;
  }
};

}  // namespace v1
}  // namespace onward
