// Training through the C API, and the C++ header over it.

#include <gtest/gtest.h>

#include <array>
#include <onward/training.hpp>

#include "api/api_models.h"

namespace {

using onward::Trainer;
using onward::Value;
using Floats = std::vector<float>;

/// The model gives Relu(x * w), where w starts as [1, 2, 3].
class TrainingApi : public testing::Test {
 protected:
  static std::string with(const std::string& more) {
    return R"({"loss": "mse", "output": "y", "optimizer": {"type": "sgd", "lr": 1.5})" + more + "}";
  }
  static Floats numbers(const Value& tensor) {
    return {tensor.array<float>().begin(), tensor.array<float>().end()};
  }

  static constexpr std::array<float, 3> kOnes = {1, 1, 1};
  static constexpr std::array<float, 3> kTargets = {4, 2, 3};
  const Value x = Value::borrow(kOnes.data(), 3, {1, 3});
  const Value labels = Value::borrow(kTargets.data(), 3, {1, 3});
  const Trainer::Batch batch = {{"x", x}, {"labels", labels}};
};

TEST_F(TrainingApi, StepsCheckpointsAndExport) {
  Trainer trainer(api_models::layer(), with(R"(, "extra_outputs": ["y"])"));
  EXPECT_EQ(trainer.parameter_names(), std::vector<std::string>{"w"});
  EXPECT_EQ(trainer.inputs().at(1).name, "labels");
  const Trainer::Result result = trainer.train_step(batch);
  EXPECT_EQ(result.loss, 3);
  EXPECT_EQ(numbers(result.outputs.at(0)), (Floats{1, 2, 3}));
  EXPECT_EQ(numbers(trainer.weight("w")), (Floats{4, 2, 3}));
  EXPECT_EQ(trainer.eval_step(batch).loss, 0);
  EXPECT_EQ(trainer.figure("grad_norm"), 2);

  const auto folder = api_models::layer().parent_path();
  trainer.save_checkpoint(folder / "run.ckpt");
  trainer.export_model(folder / "tuned.onnx");
  Trainer resumed(api_models::layer(), with(""));
  resumed.load_checkpoint(folder / "run.ckpt");
  EXPECT_EQ(resumed.figure("steps"), 1);
  EXPECT_EQ(resumed.eval_step(batch).loss, 0);
  EXPECT_EQ(numbers(onward::Session(folder / "tuned.onnx").run({{"x", x}})[0]), (Floats{4, 2, 3}));
  resumed.set_weight("w", Value::borrow(kOnes.data(), 3, {3}));
  EXPECT_FLOAT_EQ(resumed.eval_step(batch).loss, 14.0 / 3);
}

TEST_F(TrainingApi, AnOperatorBringsItsGradient) {
  onward::Options options;
  const auto scaled_by = [](float factor) {
    return [factor](const onward::Call& call) {
      const auto given = call.input<float>(0);
      const auto result = call.output<float>(0, given.shape());
      for (size_t i = 0; i < given.size(); ++i) result[i] = factor * given[i];
    };
  };
  options.add_operator({"test", "Same", scaled_by(1), true});
  options.add_operator({"test", "Twice", scaled_by(2), false});
  options.add_rewrite("Relu(x)", "test.Same(x)");
  Trainer trainer(api_models::layer(), with(R"(, "gradients": {"test.Same": "test.Twice"})"),
                  options);
  trainer.train_step(batch);
  EXPECT_EQ(numbers(trainer.weight("w")), (Floats{7, 2, 3}));
}

TEST_F(TrainingApi, OnlyATrainerWithAnAdapterSavesOne) {
  const Trainer trainer(api_models::layer(), with(""));
  EXPECT_THROW(trainer.save_adapter("adapter"), onward::Error);
  EXPECT_NE(std::string(onward_error_message()).find("has no adapter"), std::string::npos);
}

TEST_F(TrainingApi, AStoppedStepChangesNothing) {
  Trainer trainer(api_models::layer(), with(""));
  onward::RunOptions options;
  options.terminate();
  EXPECT_THROW(trainer.train_step(batch, 0, &options), onward::Error);
  EXPECT_EQ(numbers(trainer.weight("w")), (Floats{1, 2, 3}));
  EXPECT_EQ(trainer.figure("batches"), 0);
}

TEST_F(TrainingApi, MistakesAreNamed) {
  const auto message = [](const char* settings) {
    OnwardTrainer* trainer = nullptr;
    EXPECT_EQ(onward_trainer_from_file(api_models::layer().c_str(), settings, nullptr, &trainer),
              ONWARD_INVALID_ARGUMENT);
    return std::string(onward_error_message());
  };
  for (const auto& [settings, part] : std::vector<std::pair<std::string, std::string>>{
           {"{", "to be JSON"},
           {"[]", "to be a JSON object"},
           {std::string(100'000, '[') + std::string(100'000, ']'), "nest too deep"},
           {with(R"(, "frozn": [])"), "no 'frozn' in the settings"},
           {R"({"optimizer": {"type": "sgd", "eps": 1}})", "no 'eps' in the optimizer"},
           {R"({"loss": "mse"})", "set 'output' to the one"}}) {
    EXPECT_NE(message(settings.c_str()).find(part), std::string::npos) << onward_error_message();
  }
  EXPECT_NE(message(nullptr).find("'settings'"), std::string::npos);
  EXPECT_EQ(onward_trainer_parameter_name(nullptr, 0), nullptr);
  EXPECT_EQ(onward_trainer_export(nullptr, "a.onnx"), ONWARD_INVALID_ARGUMENT);
}

}  // namespace
