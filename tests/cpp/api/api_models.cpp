#include "api/api_models.h"

#include <unistd.h>

#include <fstream>

#include "onnx/onnx.h"
#include "ops/registry.h"
#include "support/support.h"

namespace api_models {
namespace {

using namespace onward;

struct Folder {
  Folder() { std::filesystem::create_directories(path); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / text("onward-api-{}", getpid());
};

std::filesystem::path saved(const Model& model, const char* name) {
  static const Folder folder;
  onnx::save_model(model, folder.path / name);
  return folder.path / name;
}

}  // namespace

std::filesystem::path layer() {
  onward::testing::TestGraph g;
  const Expr x = g.input(Tensor(DType::kFloat32, {1, 3}), "x");
  const Expr w = g.b(g.b.graph().add_constant(Tensor::of<float>({1, 2, 3}), "w"));
  g.output((x * w).then("Relu"), "y");
  g.output(x.dims(), "shape");
  Model model = g.model();
  model.inputs[0].shape = {"batch", 3};
  model.metadata.custom["author"] = "onward";
  return saved(model, "layer.onnx");
}

std::filesystem::path counter() {
  onward::testing::TestGraph g;
  std::vector<float> table(64);
  for (size_t i = 0; i < 8; ++i) table[8 * i + (i + 1) % 8] = 1;
  const Expr tokens = g.input(Tensor(DType::kInt64, {1, 1}), "input_ids");
  const Expr mask = g.input(Tensor(DType::kInt64, {1, 1}), "attention_mask");
  const Expr places = g.input(Tensor(DType::kInt64, {1, 1}), "position_ids");
  const Expr kept = tokens * mask.with("Max", places.with("Min", places.like(1)));
  g.output(g.b.op("Gather", {g.b.constant(Tensor::of(table, {8, 8})), kept}), "logits");
  std::filesystem::path folder = saved(g.model(), "model.onnx").parent_path();
  std::ofstream(folder / "config.json")
      << R"({"eos_token_id": 7, "pad_token_id": 0, "n_positions": 12})";
  return folder;
}

std::filesystem::path echo() {
  auto graph = std::make_unique<Graph>(standard_ops());
  Builder b(*graph);
  for (const auto& [name, type] :
       {std::pair{"words", Type{DType::kString}}, {"list", Type{DType::kInt64, Kind::kSequence}}}) {
    Value* copy = b(graph->add_input(name, {type})).then("Identity");
    copy->name = text("same_{}", name);
    graph->add_output(copy);
  }
  return saved(Model::of(std::move(graph)), "echo.onnx");
}

std::filesystem::path endless() {
  onward::testing::TestGraph g;
  const Facts number = {{DType::kInt64}, Dims{}};
  std::vector<Subgraph> body;
  body.push_back(onward::testing::TestGraph::subgraph(
      "body", {number, {{DType::kBool}, Dims{}}, number}, [](Builder& b, const Values& in) {
        return Values{b(in[1]).then("Not").then("Not"), b(in[2]) + 1};
      }));
  g.output(g.b.node("Loop", {nullptr, g.b.constant(Tensor::scalar(true)), g.b.integer(0)}, {}, 1,
                    std::move(body))[0],
           "count");
  return saved(g.model(), "endless.onnx");
}

}  // namespace api_models
