"""The options of sessions and runs, the log, and what else is done with a session besides `run`."""

import copy
import json
import pickle
import queue
from pathlib import Path

import numpy as np
import onnxruntime
import onward
import pytest
from onward import errors

import onnx
from support.helpers import assert_close, f32, parse, run_onnxruntime

W = np.arange(600, dtype=np.float32).reshape(2, 300)
X = {"x": f32([[1, 2]])}
CPU = "CPUExecutionProvider"


def layer():
    return parse("(float[batch, 2] x) => (float[batch, 300] y) { y = MatMul(x, w) }", w=W)


@pytest.fixture(params=[onward, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    return request.param


@pytest.fixture
def split(tmp_path):
    """The layer's file, with its weights in weights.bin beside it."""
    onnx.save(layer(), tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    return tmp_path / "m.onnx"


@pytest.fixture
def log():
    lines = []
    onward.set_default_logger_callback(
        lambda *fields: lines.append((fields[0], fields[2], fields[4]))
    )
    yield lines
    onward.set_default_logger_callback(None)
    onward.set_default_logger_severity(2)


@pytest.mark.parametrize("how", ["name", "denotation"])
def test_a_free_dimension_can_be_fixed(ort, how):
    model = layer()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{how}")(
        "batch" if how == "name" else "data_batch", 3
    )
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == [3, 2]
    with pytest.raises(Exception, match="3"):
        session.run(None, X)


@pytest.mark.parametrize("how", ["initializers", "files", "folder"])
def test_a_model_given_as_bytes_gets_its_external_data(ort, how, split):
    options, data = ort.SessionOptions(), W.tobytes()
    value = ort.OrtValue.ortvalue_from_numpy(W)
    if how == "initializers":
        options.add_external_initializers(["w"], [value])
    elif how == "files":
        options.add_external_initializers_from_files_in_memory(["weights.bin"], [data], [len(data)])
    else:
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(split.parent)
        )
    assert_close(ort.InferenceSession(split.read_bytes(), options).run(None, X), [X["x"] @ W])


def test_an_initializer_can_be_replaced(log):
    options, other = onward.SessionOptions(), -W
    options.add_initializer("w", other)
    options.add_initializer("typo", other)
    session = onward.InferenceSession(layer().SerializeToString(), options)
    other[:] = 0
    assert_close(session.run(None, X), [X["x"] @ -W])
    assert log == [(2, "", "the model has no initializer 'typo' to replace")]
    options.add_initializer("w", W[:1])
    with pytest.raises(errors.InvalidArgument, match=r"'w' to be float32 \[2, 300\]"):
        onward.InferenceSession(layer().SerializeToString(), options)


def test_hints_are_accepted(ort):
    options = ort.SessionOptions()
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.use_deterministic_compute = True
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    providers = [(CPU, {"arena_extend_strategy": "kSameAsRequested"})]
    session = ort.InferenceSession(
        layer().SerializeToString(), options, providers, disabled_optimizers=["X"]
    )
    session.disable_fallback()
    run_options = ort.RunOptions()
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert_close(session.run(None, X, run_options), [X["x"] @ W])


def test_an_entry_that_changes_nothing_is_logged(log):
    options = onward.SessionOptions(log_severity_level=1)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    onward.InferenceSession(layer().SerializeToString(), options)
    assert [message for _, _, message in log if "config entry" in message] == [
        "the config entry 'session.intra_op.allow_spinning' changes nothing in Onward"
    ]


def test_an_entry_that_would_change_the_files_is_refused_by_name():
    with pytest.raises(errors.NotImplemented, match=r"session\.save_model_format"):
        onward.SessionOptions().add_session_config_entry("session.save_model_format", "ORT")


def session_with_entry(graph, key, value, **fields):
    options = onward.SessionOptions(**fields)
    options.add_session_config_entry(key, value)
    return onward.InferenceSession(parse(graph, 20).SerializeToString(), options)


def test_subnormals_are_flushed_on_all_threads_and_only_for_that_run():
    graph = "(float[n] x) => (float[] y) { y = Add(x, x) }"
    x = np.full(1 << 20, 1e-40, np.float32)
    for value in "101":
        session = session_with_entry(
            graph, "session.set_denormal_as_zero", value, intra_op_num_threads=3
        )
        (y,) = session.run(None, {"x": x})
        assert np.count_nonzero(y) == (0 if value == "1" else x.size)
        assert np.count_nonzero(x + x) == x.size


def test_gelu_is_approximated_if_that_is_asked_for():
    graph = "(float[n] x) => (float[] y) {{ y = Gelu{}(x) }}"
    inputs = {"x": np.linspace(-3, 3, 50, dtype=np.float32)}
    session = session_with_entry(graph.format(""), "optimization.enable_gelu_approximation", "1")
    expected = run_onnxruntime(parse(graph.format('<approximate = "tanh">'), 20), inputs)
    assert_close(session.run(None, inputs), expected)


def test_options_in_the_model_count_only_if_asked_for(monkeypatch):
    def threads(config, *options, **keywords):
        model = layer()
        onnx.helper.set_model_props(model, {"ort_config": config})
        session = onward.InferenceSession(model.SerializeToString(), *options, **keywords)
        return session.get_session_options().intra_op_num_threads

    config = json.dumps(
        {"session_options": {"intra_op_num_threads": 5, "graph_optimization_level": 1}}
    )
    assert (threads(config), threads(config, read_config_from_model=True)) == (0, 5)
    monkeypatch.setenv("ORT_LOAD_CONFIG_FROM_MODEL", "1")
    assert (threads(config), threads(config, onward.SessionOptions(intra_op_num_threads=3))) == (
        5,
        3,
    )
    with pytest.warns(UserWarning, match="unknown option 'speed'"):
        assert threads('{"session_options": {"speed": 9, "enable_profiling": false}}') == 0
    for wrong in ("{", "[]", "[" * 100_000, '{"session_options": {"execution_mode": 7}}'):
        with pytest.raises(errors.InvalidGraph, match="ort_config"):
            threads(wrong)


def test_the_global_thread_count():
    onward.set_global_thread_pool_sizes(3, 1)
    options = onward.SessionOptions(use_per_session_threads=False)
    session = onward.InferenceSession(layer().SerializeToString(), options)
    onward.set_global_thread_pool_sizes()
    assert session._session.threads() == 3


def test_providers_can_be_set(split, monkeypatch):
    monkeypatch.chdir(split.parent)
    session = onward.InferenceSession("m.onnx", None, [CPU], [{"a": 1}])
    monkeypatch.chdir("/")
    assert (session._model_path, session.get_provider_options()) == ("m.onnx", {CPU: {"a": "1"}})
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not available"):
        session.set_providers(["CUDAExecutionProvider"])
    assert (session._providers, session._provider_options) == ([CPU], {CPU: {}})
    split.with_name("weights.bin").unlink()
    with pytest.raises(errors.Fail, match=r"weights\.bin' has changed or gone"):
        session.set_providers([(CPU, {"a": 2})])
    assert_close(session.run(None, X), [X["x"] @ W])


def test_run_async(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, results = ort.InferenceSession(layer().SerializeToString(), options), queue.Queue()
    session.run_async(["y"], X, lambda *given: results.put(given), "mine")
    outputs, data, error = results.get(timeout=60)
    assert_close(outputs, [X["x"] @ W])
    assert (data, error) == ("mine", "")
    session.run_async(["y"], {"x": W}, lambda *given: results.put(given), None)
    outputs, _, error = results.get(timeout=60)
    assert outputs == []
    assert "300" in error


class Subclass(onward.InferenceSession):
    def __init__(self, path):
        super().__init__(path, onward.SessionOptions(intra_op_num_threads=3))
        self.note = "kept"


def test_a_pickle_holds_the_whole_model(split):
    stored = pickle.dumps(Subclass(split))
    for file in split.parent.iterdir():
        file.unlink()
    session = copy.deepcopy(pickle.loads(stored))
    assert (type(session), session.note, session._session.threads()) == (Subclass, "kept", 3)
    assert_close(session.run(None, X), [X["x"] @ W])
    assert b"onward._" not in stored  # Private modules may move.


def test_a_changed_file_is_not_pickled_in_the_place_of_the_model(split):
    session = onward.InferenceSession(split)
    split.write_bytes(b"something else")
    with pytest.raises(errors.Fail, match="cannot pickle the session"):
        pickle.dumps(session)


def test_pickles_of_format_1_open():
    session = pickle.loads(
        bytes.fromhex(Path(__file__).with_name("session_pickle_1.hex").read_text())
    )
    assert session.run(None, {"x": [-1, 2]})[0].tolist() == [1, -2]
    assert session.get_session_options().intra_op_num_threads == 2
    with pytest.raises(errors.Fail, match="format 2"):
        session.__setstate__({"onward_pickle": 2})


def test_the_log_follows_the_run_then_the_session_then_the_default(log):
    model = layer().SerializeToString()
    onward.InferenceSession(model).run(None, X)
    assert log == []
    session = onward.InferenceSession(
        model, onward.SessionOptions(log_severity_level=1, logid="mine")
    )
    session.run(None, X)
    run_options = onward.RunOptions()
    run_options.log_severity_level, run_options.logid = 0, "this run"
    session.run(None, X, run_options)
    onward.set_default_logger_severity(0)
    onward.InferenceSession(model).run(None, X)
    assert [line[:2] for line in log] == [(1, "mine"), (0, "this run"), (1, ""), (0, "")]
    with pytest.raises(errors.InvalidArgument, match="severity"):
        onward.set_default_logger_severity(5)


def test_the_log_goes_to_standard_error_as_plain_lines(capfd):
    model = layer()
    model.graph.name = "two\nlines\x1b"
    onward.InferenceSession(model.SerializeToString(), onward.SessionOptions(log_severity_level=1))
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("onward: info: loaded the graph 'two lines '")


def test_the_optimized_models_weights_take_the_given_name_only_where_nothing_is_lost(tmp_path):
    def save(name, factor):
        weights = onnx.numpy_helper.from_array(np.full(4, factor, np.float32), "w")
        model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
            main (float[4] x) => (float[4] y) { y = Mul(x, w) }""")
        model.graph.initializer.append(weights)
        options = onward.SessionOptions(optimized_model_filepath=tmp_path / name)
        entry = "session.optimized_model_external_initializers_"
        options.add_session_config_entry(entry + "file_name", "weights.bin")
        options.add_session_config_entry(entry + "min_size_in_bytes", "16")
        onward.InferenceSession(model.SerializeToString(), options)

    def factor_of(name):
        session = onward.InferenceSession(tmp_path / name)
        return session.run(None, {"x": np.ones(4, np.float32)})[0][0]

    save("a.onnx", 2)
    save("a.onnx", 3)
    assert {path.name for path in tmp_path.iterdir()} == {"a.onnx", "weights.bin"}
    save("b.onnx", 4)
    assert (factor_of("a.onnx"), factor_of("b.onnx")) == (3, 4)
