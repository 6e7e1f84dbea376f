"""KServe's protocol, through Triton's own client."""

import numpy as np
import pytest
import tritonclient.http as triton
from onward._cli import main
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import onnx
from support.helpers import parse, with_domain
from support.servers import serve

GRAPH = """(float[n, 2] x, uint8[n] k, bool[n] b, string[n] s, float16[n] h)
    => (float[n, 2] y, int64[n] wide, bool[n] flipped, string[n] twice, float16[n] negated) {
    y = Mul(x, x) wide = Cast<to = 7>(k) flipped = Not(b) twice = StringConcat(s, s)
    negated = Neg(h) }"""
CLASSIFIER = """(float[n, 2] x) => (seq(map(int64, float)) scores) {
    scores = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(x) }"""
FEED = {
    "x": np.float32([[1, 2.5], [-3, 4]]),
    "k": np.uint8([255, 0]),
    "b": np.array([True, False]),
    "s": np.array(["é".encode(), b""], object),
    "h": np.float16([0.5, 2]),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensors")
    onnx.save(parse(GRAPH), folder / "mixed.onnx")
    onnx.save(with_domain(parse(CLASSIFIER), "ai.onnx.ml"), folder / "classifier.onnx")
    with serve(folder / "mixed.onnx", f"a/b={folder}/classifier.onnx") as running:
        yield running
        assert running.log() == ""


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as own:
        yield own


def inputs(feed, as_bytes=True):
    return [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(
            x, as_bytes
        )
        for name, x in feed.items()
    ]


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready("mixed")
    assert client.is_model_ready("a/b", "1")
    assert not client.is_model_ready("mixed", "2")
    assert not client.is_model_ready("other")
    about = client.get_model_metadata("mixed")
    assert about["inputs"][0] == {"name": "x", "datatype": "FP32", "shape": [-1, 2]}
    assert [x["datatype"] for x in about["outputs"]] == ["FP32", "INT64", "BOOL", "BYTES", "FP16"]


@pytest.mark.parametrize("as_bytes", [True, False])
def test_inference(as_bytes, client):
    names = ["y", "wide", "flipped", "twice", "negated"]
    wanted = None if as_bytes else [triton.InferRequestedOutput(x, False) for x in names]
    result = client.infer("mixed", inputs(FEED, as_bytes), outputs=wanted, request_id="7")
    assert result.get_response()["id"] == "7"
    assert [result.as_numpy(name).tolist() for name in names] == [
        [[1, 6.25], [9, 16]],
        [255, 0],
        [False, True],
        ["éé".encode(), b""] if as_bytes else ["éé", ""],
        [-0.5, -2],
    ]


def test_a_classifiers_maps_become_rows(client):
    result = client.infer("a/b", inputs({"x": FEED["x"]}), model_version="1")
    assert np.array_equal(result.as_numpy("scores"), FEED["x"])


def test_errors_reach_the_client(client):
    with pytest.raises(InferenceServerException, match=r"400.*'x'"):
        client.infer("mixed", inputs(FEED | {"x": np.float32([[1, 2, 3]])}))
    with pytest.raises(InferenceServerException, match=r"404.*no model 'other'"):
        client.infer("other", inputs(FEED))
    with pytest.raises(InferenceServerException, match="classification"):
        client.infer(
            "mixed", inputs(FEED), outputs=[triton.InferRequestedOutput("y", class_count=1)]
        )


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        ({"data": [1, 2, 3]}, "it has 3 elements"),
        ({"data": [1, "2"]}, "type str"),
        ({"data": [[1], [2, 3]]}, "type list"),
        ({"data": [1, 10**400]}, "too large"),
        ({"datatype": "UINT8", "data": [1, 256]}, "out of range"),
        ({"datatype": "INT64", "data": [1, 2.5]}, "type float"),
        ({"datatype": "FP64"}, "expected element type float32"),
        ({"datatype": "REAL"}, "must be one of"),
        ({"shape": [-1, 2]}, "negative"),
        ({"shape": [2**30, 2**30]}, "it has 2 elements"),
        ({"name": "z"}, "no input 'z'"),
        ({"parameters": {"binary_data_size": 8}}, "from 0 to 0"),
        ({"parameters": {"shared_memory_region": "a"}}, "can honour"),
    ],
)
def test_a_bad_tensor_is_named(tensor, message, server):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]} | tensor
    status, reply = server.ask("/v2/models/a/b/infer", {"inputs": [tensor]})
    assert status == 400
    assert message in reply["error"]


def test_a_model_with_other_types_is_refused(tmp_path, capsys):
    graph = "(seq(float[2]) items) => (int64 n) { n = SequenceLength(items) }"
    onnx.save(parse(graph), tmp_path / "list.onnx")
    assert main(["serve", str(tmp_path / "list.onnx"), "--port", "0"]) == 1
    assert "has no type for 'items'" in capsys.readouterr().err
