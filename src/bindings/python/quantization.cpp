// Quantizing a model's file, or a language model's safetensors.

#include "base/system/os.h"
#include "base/system/thread_pool.h"
#include "bindings/python/bindings.h"
#include "quantization/quantizer.h"

#ifdef ONWARD_GENERATION
#include "base/system/path.h"
#include "generation/model/config.h"
#endif

namespace onward::python {
namespace {

namespace fs = std::filesystem;

nb::tuple describe_result(const quantization::Result& result) {
  constexpr std::array kReasons = {"", "sensitive", "slower", "out of range"};
  nb::list layers;
  for (const quantization::LayerReport& layer : result.layers) {
    layers.append(nb::make_tuple(to_text(layer.name), layer.op, layer.weights,
                                 traits_of(layer.form).name,
                                 kReasons[static_cast<size_t>(layer.reason)], layer.error));
  }
  nb::object agreement = nb::none();
  if (const auto& own = result.agreement) {
    agreement = nb::make_tuple(to_text(result.judged), own->error, own->cosine, own->least_cosine,
                               result.has_scores ? std::optional(own->top1) : std::nullopt);
  }
  return nb::make_tuple(agreement, layers);
}

/// A Quantizer holds a model, so that its inputs can be asked for before the examples are made.
class Quantizer {
 public:
  Quantizer(const fs::path& path, const Config& config) : session_(session_of(config)) {
    const Unlocked unlocked;
    model_ = config.load_model(path);
  }

#ifdef ONWARD_GENERATION
  Quantizer(const generation::Config& language, const Config& config)
      : session_(session_of(config)), logits_(language.names.logits) {
    const auto& [decoder, encoder, first_decoder, embedding] = language.files;
    require(encoder.empty() && first_decoder.empty() && embedding.empty(),
            "this model is in several graphs, and only a lone decoder can be quantized as a "
            "folder; {}",
            language.family != nullptr ? "use `onward convert --quantize`"
                                       : "name one .onnx file, and another as the output");
    const Unlocked unlocked;
    if (language.family != nullptr) {
      model_ = language.family->build(decoder, generation::WeightFiles(language.folder),
                                      {generation::GraphStyle::Target::kFile, 0, session_.threads});
      return;
    }
    onnx::LoadOptions options = config.load_options();
    options.keeps_macros = true;
    model_ = onnx::load_model(language.folder / utf8_path(decoder), options);
  }
#endif

  nb::list inputs() const { return describe(model_.inputs); }

  std::map<std::string, int64_t> index_limits() const { return quantization::index_limits(model_); }

  /// `example(i)` gives a name and some feeds. The file is written only if the tolerance is met.
  nb::tuple run(const fs::path& output, const nb::dict& settings, const nb::object& example,
                const nb::object& progress) const {
    const quantization::Job job = {
        .format = static_cast<quantization::Format>(nb::cast<int>(settings["format"])),
        .tolerance = nb::cast<double>(settings["tolerance"]),
        .logits = logits_,
        .is_weights_only = nb::cast<bool>(settings["is_weights_only"]),
        .measures_layers = nb::cast<bool>(settings["measures_layers"]),
        .held_out = nb::cast<size_t>(settings["held_out"]),
        .example_count = nb::cast<size_t>(settings["example_count"]),
        .example =
            [&](size_t i) {
              const Locked locked;
              return to_example(nb::cast<nb::tuple>(example(i)));
            },
        .is_made_up = nb::cast<bool>(settings["is_made_up"]),
        .session = session_,
        .scratch = nb::cast<fs::path>(settings["scratch"]),
        .progress =
            [&](std::string_view action, double share) {
              const Locked locked;
              progress(action, share);
            },
        .poll = signal_poll()};
    quantization::Result result;
    {
      const Unlocked unlocked;
      result =
          quantize({clone(*model_.graph), model_.inputs, model_.outputs, model_.metadata}, job);
      if (!result.agreement || result.agreement->error <= job.tolerance)
        onnx::save_model(result.model, output, {.external_data = job.is_language_model()});
      // The caller loads both models next, and the heap would keep what has been freed.
      result.model = {};
      os::trim_heap();
    }
    return describe_result(result);
  }

 private:
  static SessionConfig session_of(const Config& config) {
    SessionConfig session = config.session_config();
    if (session.threads == 0) session.threads = default_thread_count();
    return session;
  }

  quantization::Example to_example(const nb::tuple& given) const {
    quantization::Example example = {to_bytes(given[0]), {}};
    const auto port_named = [&](std::string_view name) -> const Port& {
      const auto port = std::ranges::find(model_.inputs, name, &Port::name);
      require(port != model_.inputs.end(), "the model has no input '{}'", name);
      return *port;
    };
    std::vector<nb::object> keep_alive;
    const std::vector<Feed> feeds =
        with_context([&] { return to_feeds(nb::cast<nb::dict>(given[1]), port_named, keep_alive); },
                     [&] { return example.name; });
    for (const auto& [name, value] : feeds) {
      require(value.is_tensor(), "expected the input '{}' to be a tensor", name);
      example.feeds.emplace(name, value.tensor().on_host().owned());
    }
    return example;
  }

  SessionConfig session_;
  std::string logits_;
  Model model_;
};

}  // namespace

void bind_quantization(nb::module_& module) {
  nb::class_<Quantizer>(module, "Quantizer")
      .def(nb::init<const fs::path&, const Config&>())
#ifdef ONWARD_GENERATION
      .def(nb::init<const generation::Config&, const Config&>())
#endif
      .def("inputs", &Quantizer::inputs)
      .def("index_limits", &Quantizer::index_limits)
      .def("run", &Quantizer::run);
}

}  // namespace onward::python
