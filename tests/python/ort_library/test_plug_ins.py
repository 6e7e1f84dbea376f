"""Custom operators and a plug-in that were written against onnxruntime's headers, on both hosts."""

import re
from collections import Counter

import numpy as np
import onnx.defs
import onnx.parser
import onnxruntime
import onward
import pytest
from onward import _core, errors

import onnx
from onnx import numpy_helper
from ort_library.libraries import compile_with_headers, needs_headers
from support.paths import ROOT

CHAIN = "ChainExecutionProvider"
HOSTS = (onward, onnxruntime)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Return a function that gives a host its own copy of a library, to keep its table."""
    folder = tmp_path_factory.mktemp("plug_ins")

    def library(name, host):
        first, own = folder / f"{name}.so", folder / f"{name}_{host.__name__}.so"
        if not first.exists():
            source = ROOT / f"tests/ort/plug_ins/{name}.cpp"
            flags = ["-shared", "-fPIC", "-fvisibility=hidden", "-fno-gnu-unique"]
            compile_with_headers(*flags, source, "-o", first)
        if not own.exists():
            own.write_bytes(first.read_bytes())
        return str(own)

    return library


@pytest.fixture(scope="module")
def chain(built):
    for host in HOSTS:
        host.register_execution_provider_library("chain", built("provider", host))
    yield
    for host in HOSTS:
        host.unregister_execution_provider_library("chain")


def parsed(graph, **weights):
    head = '<ir_version: 10, opset_import: ["" : 17, "test.custom" : 1]>'
    model = onnx.parser.parse_model(f"{head} main {graph}")
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model.SerializeToString()


def on_chain(host, model, **options):
    own = host.SessionOptions()
    devices = [each for each in host.get_ep_devices() if each.ep_name == CHAIN]
    own.add_provider_for_devices(devices, options)
    # onnxruntime would otherwise answer a plug-in's failure by running on the CPU.
    return host.InferenceSession(model, own, **({} if host is onward else {"enable_fallback": 0}))


def placed(session):
    return Counter((each.provider, each.op) for each in session.get_node_placements())


def mixed(rng):
    """Return a model with two regions. One path between them leaves the device, and one stays."""
    graph = """(float[2, 3] x) => (float[2, 3] y, float[2, 3] a) {
        product = Mul(x, w)
        a = Relu(product)
        b = Sin(a)
        c = Neg(b)
        d = Add(c, a)
        y = Mul(d, w) }"""
    return parsed(graph, w=rng.standard_normal((2, 3), np.float32))


@needs_headers
def test_our_declarations_match_onnxruntimes_headers():
    compile_with_headers("-fsyntax-only", f"-I{ROOT / 'src'}", ROOT / "tests/declarations/ort.cpp")


def test_the_type_parameters_are_those_of_the_schemas():
    source = (ROOT / "src/ort_api/plug_ins/type_parameters.cpp").read_text()
    listed = dict(re.findall(r'\{"([\w.]+)", "(.*)"\}', source))
    expected = {}
    theirs = onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    schemas = [(s.name, s, "type_str") for s in onnx.defs.get_all_schemas() if not s.domain]
    schemas += [(f"{s.domain}.{s.name}", s, "typeStr") for s in theirs if s.name == "MatMulNBits"]
    for name, schema, field in schemas:
        allowed = [each for c in schema.type_constraints for each in c.allowed_type_strs]
        if name != "Identity" and any(re.match("seq|optional", each) for each in allowed):
            continue
        inputs, outputs = (
            [re.sub(r"tensor\(.*", "-", getattr(each, field)) for each in operands]
            for operands in (schema.inputs, schema.outputs)
        )
        if {*inputs, *outputs} != {"T"}:
            expected[name] = " ".join([*inputs, ">", *outputs])
    assert listed == expected


def test_the_docs_list_the_functions_that_are_missing():
    page = (ROOT / "docs/onnxruntime-library.md").read_text()
    rows = re.findall(r"^\| `(Ort\w*Api)` \| (.*) \|$", page, re.M)
    listed = [f"{table}::{name}" for table, names in rows for name in names.split(", ")]
    assert listed == _core.missing_ort_functions()


@needs_headers
@pytest.mark.parametrize("copies", ["0", "1"])
def test_regions_and_kernels_give_what_they_give_on_onnxruntime(chain, rng, copies):
    model, feeds = mixed(rng), {"x": rng.standard_normal((2, 3), np.float32)}
    ours, theirs = (on_chain(host, model, copy_constants=copies) for host in HOSTS)
    assert theirs.get_providers()[0] == ours.get_providers()[0] == CHAIN
    assert placed(ours) == {
        (CHAIN, "Region"): 2,
        (CHAIN, "Neg"): 1,
        ("CPUExecutionProvider", "Sin"): 1,
    }
    plain = onnxruntime.InferenceSession(model).run(None, feeds)
    for session in (ours, theirs):
        np.testing.assert_allclose(session.run(None, feeds), plain, rtol=1e-5, atol=1e-6)


@needs_headers
def test_a_region_that_a_path_leaves_and_reenters_is_cut(chain, rng):
    model, feeds = mixed(rng), {"x": rng.standard_normal((2, 3), np.float32)}
    session = on_chain(onward, model, one_region="1")
    assert placed(session)[CHAIN, "Region"] == 2
    expected = onnxruntime.InferenceSession(model).run(None, feeds)
    np.testing.assert_allclose(session.run(None, feeds), expected, rtol=1e-5, atol=1e-6)


@needs_headers
def test_it_takes_part_of_a_loops_body_whatever_the_length(chain):
    model = parsed("""(float[n] x, int64 trips) => (float[n] y, float[t, n] all) {
        y, all = Loop(trips, "", x) <body = body (int64 i, bool go, float[n] last)
            => (bool more, float[n] next, float[n] seen) {
            more = Identity(go)
            square = Mul(x, x)
            negated = Neg(last)
            next = Add(negated, square)
            seen = Neg(next) }> }""")
    session = on_chain(onward, model)
    assert placed(session)[CHAIN, "Region"] >= 1
    for length in (3, 0, 5):
        feeds = {"x": np.arange(length, dtype=np.float32), "trips": np.array(3)}
        expected = onnxruntime.InferenceSession(model).run(None, feeds)
        for ours, theirs in zip(session.run(None, feeds), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)


@needs_headers
@pytest.mark.parametrize("host", HOSTS)
def test_its_errors_reach_the_user(chain, rng, host):
    session = on_chain(host, mixed(rng), fail="compute")
    with pytest.raises(Exception, match="the device has gone"):
        session.run(None, {"x": np.ones((2, 3), np.float32)})


@needs_headers
def test_it_is_a_provider_by_name_with_its_options_in_config_entries(chain, rng):
    (device,) = (each for each in onward.get_ep_devices() if each.ep_name == CHAIN)
    (same,) = (each for each in onnxruntime.get_ep_devices() if each.ep_name == CHAIN)
    for field in ("ep_vendor", "ep_options"):
        assert getattr(device, field) == getattr(same, field)
    assert device.device.type == onward.OrtHardwareDeviceType.CPU
    assert (device.device.vendor_id, device.ep_metadata["version"]) == (
        same.device.vendor_id,
        "1.0.0",
    )
    assert CHAIN in onward.get_available_providers()

    options = onward.SessionOptions()
    options.add_session_config_entry("ep.chainexecutionprovider.fail", "compile")
    with pytest.raises(errors.Fail, match=r"cannot compile the region from Mul .* no licence"):
        onward.InferenceSession(mixed(rng), options, providers=[CHAIN])
    with pytest.raises(errors.InvalidArgument, match="expected a device_id below 1, got '1'"):
        onward.InferenceSession(mixed(rng), providers=[(CHAIN, {"device_id": 1})])
    with pytest.raises(errors.InvalidArgument, match="expected devices of one provider"):
        options.add_provider_for_devices(onward.get_ep_devices(), {})
    with pytest.raises(errors.InvalidArgument, match=r"no plug-in for onnxruntime .* 'other'"):
        onward.unregister_execution_provider_library("other")


@needs_headers
def test_custom_operators_give_what_they_give_on_onnxruntime(built):
    model = parsed("""(float[n] x, int64[1] k, string[2] words)
        => (float[n] y, string[2] plain, string[2] numbered) {
        scaled = test.custom.Scale<factor = 3>(x)
        difference = test.custom.Difference(scaled, x)
        y = Softmax(difference)
        doubled = test.custom.Scale<factor = 2>(k)
        plain = test.custom.Append(words)
        numbered = test.custom.Append(words, doubled) }""")
    words = np.array(["é", "b"], object)
    feeds = {"x": np.arange(7, dtype=np.float32), "k": np.array([21]), "words": words}
    results = []
    for host in HOSTS:
        options = host.SessionOptions()
        options.register_custom_ops_library(built("operators", host))
        results.append(host.InferenceSession(model, options).run(None, feeds))
    (ours, *our_words), (theirs, *their_words) = results
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    assert np.array_equal(our_words, their_words)
    assert our_words[1][0] == "é42"
