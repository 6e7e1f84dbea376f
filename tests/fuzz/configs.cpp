// The target for generation's configs: a small decoder generates under one.

#include "generation/generator.h"
#include "json_mutations.h"
#include "onnx/messages.h"
#include "target.h"

namespace onward::fuzz {
namespace {

/// It has 8 tokens, and one cache whose sizes are left to the config.
std::string decoder() {
  auto graph = std::make_unique<Graph>(frontend::builtin_ops());
  Builder b(*graph);
  const Expr tokens = b(graph->add_input("input_ids", {{DType::kInt64}, unknown_dims(2)}));
  const Expr mask = b(graph->add_input("attention_mask", {{DType::kInt64}, unknown_dims(2)}));
  Value* past = graph->add_input("past_key_values.0.key", {{DType::kFloat32}, unknown_dims(4)});
  const Expr table = b.constant(refilled(Tensor::of<float>({0.5, 2, -1, 0, 1, 3, 0.1}), {8, 8}));
  const Expr x = b.op("Gather", {table, tokens});
  const Expr present = b.op("Concat", {past, x.unsqueeze({1})}, {{"axis", 2}});
  const Expr seen = present * mask.cast(DType::kFloat32).unsqueeze({1, 3});
  const Expr logits = (x + seen.reduce("ReduceMean", {2}, false)).with("MatMul", table);
  logits->name = "logits";
  present->name = "present.0.key";
  graph->add_output(logits);
  graph->add_output(present);
  return onnx::serialize_model(onnx::export_model(Model::of(std::move(graph))));
}

void generate(const std::filesystem::path& folder) {
  static const std::string model = decoder();
  scratch_file("model.onnx", model);
  const frontend::Options options = modest_options();
  // Whatever file the config names, it gets this one.
  const auto load = [&](const std::filesystem::path&) {
    return options.load_model(onnx::Bytes{model});
  };
  const auto engine = std::make_shared<generation::Engine>(generation::LanguageModel(
      generation::read_config(folder, {}), load, options.session_config()));
  generation::Generator generator(engine,
                                  engine->make_rules(engine->model().config().search, {}, {}));
  generator.append({{1, 2, 3}, {4}}, impatient());
  for (int step = 0; step < 5; ++step) generator.step(impatient());
  generator.sequences();
}

void run_config(std::string_view bytes) {
  const auto own = scratch_file("genai_config.json", bytes);
  attempt([&] { generate(own.parent_path()); });
  std::filesystem::remove(own);
  scratch_file("config.json", bytes);
  generate(own.parent_path());
}

std::string mutate_config(std::string_view bytes, Hostile& random) {
  require(!random.one_in(4), "mutate the bytes");
  return mutated(Json::parse_object(bytes, "it"), random).dump();
}

}  // namespace

Target config_target() { return {run_config, mutate_config}; }

}  // namespace onward::fuzz
