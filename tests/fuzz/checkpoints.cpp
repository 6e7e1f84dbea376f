// The target for checkpoints: a trainer loads one, and goes on training.

#include "onnx/messages.h"
#include "target.h"
#include "training/trainer/trainer.h"

namespace onward::fuzz {
namespace {

using training::Trainer;

/// fuzz_seeds.py trains the same, with the same settings.
std::unique_ptr<Trainer> make_trainer() {
  auto graph = std::make_unique<Graph>(frontend::builtin_ops());
  Builder b(*graph);
  Value* y = b.op("MatMul", {graph->add_input("x", {{DType::kFloat32}, Dims{1, 2}}),
                             graph->add_constant(Tensor::of<float>({1, 2, 3, 4}, {2, 2}), "w")});
  y->name = "y";
  graph->add_output(y);
  const std::string model = onnx::serialize_model(onnx::export_model(Model::of(std::move(graph))));
  const frontend::Options options = modest_options();
  return std::make_unique<Trainer>(
      training::ModelSource{onnx::Bytes{model}}, options.load_options(), options.session_config(),
      training::parse_settings(
          R"({"loss": "mse", "optimizer": "adamw", "accumulation_steps": 2, "precision": "fp16",
          "schedule": {"type": "cosine", "warmup_steps": 2, "total_steps": 9}})"));
}

void run(std::string_view bytes) {
  static const auto trainer = make_trainer();
  static const Tensors initial = trainer->state();
  const auto path = scratch_file("run.ckpt", bytes);
  const Tensor ones = Tensor::of<float>({1, 1}, {1, 2});
  const std::array<Feed, 2> batch = {{{"x", ones}, {"labels", ones}}};
  for (const bool strict : {true, false}) {
    trainer->load_state(initial, true);
    if (!attempt([&] { trainer->load_checkpoint(path, strict); })) {
      if (trainer->state() != initial) report("a checkpoint that was refused changed the trainer");
      continue;
    }
    for (int step = 0; step < 2; ++step) attempt([&] { trainer->train_step(batch); });
    trainer->figures();
  }
}

/// Half of the mutants have true checksums, which mutating bytes would never find.
std::string mutate(std::string_view bytes, Hostile& random) {
  require(random.one_in(2), "mutate the bytes");
  Tensors tensors = training::read_checkpoint(scratch_file("parent.ckpt", bytes));
  require(!tensors.empty(), "it is empty");
  auto& [name, tensor] = random.pick(tensors);
  tensor = random.tensor(tensor.owned());
  if (random.one_in(10)) tensors.erase(std::string(name));
  const auto path = scratch_file("child.ckpt", "");
  training::write_checkpoint(tensors, path);
  return contents_of(path);
}

}  // namespace

Target checkpoint_target() { return {run, mutate}; }

}  // namespace onward::fuzz
