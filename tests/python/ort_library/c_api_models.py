"""The models that onnxruntime's tests of its C API load, which Debian's source package leaves out.

Some come from the package's own scripts or from onnxruntime's wheel. The others are stand-ins,
each with the names, shapes and numbers that its tests expect.
"""

import shutil
import sys

import numpy as np
import onnx.parser

import onnx
from harness.native_clients import build_with, real_library
from onnx import numpy_helper
from ort_library.c_api_build import TESTDATA

SCRIPTS = {
    "capi_symbolic_dims.py": [],
    "custom_op_library/custom_op_test_float8.py": [],
    "lora/two_params_lora_model.py": [],
    "model_with_external_initializer_come_from_user.py": [],
    "model_with_external_initializers.py": [],
    "sparse_initializer_as_output.py": [
        "--node_name=Constant",
        "--output_file=sparse_initializer_as_output.onnx",
    ],
    "sparse_to_dense_matmul.py": ["--output_file=sparse_to_dense_matmul.onnx"],
    "test_kernel_info_get_const_input.py": [],
}
RUN_SCRIPT = """import runpy, sys, onnx
onnx.IR_VERSION = 10
onnx.defs.onnx_opset_version = lambda: 21
onnx.checker.check_model = lambda *arguments, **options: None
script = sys.argv.pop(1)
if "lora" in script:
    runpy.run_path(script)["create_model"]("two_params_lora_model.onnx")
else:
    runpy.run_path(script, run_name="__main__")"""
"""The scripts were written for an older ONNX, with lower versions and a more lenient checker."""

GEMM = "onnx_extented.ortops.tutorial.cpu"
OPSETS = {"": 17, "abc": 1, "local": 1, "test": 1, "test.customop": 1, "v2": 1, GEMM: 1}

MATMUL = """(float[3, 2] X) => (float[3, 1] Y) <float[2, 1] W = {1, 2}> { Y = MatMul(X, W) }"""
VARIADIC = """({0}[1] input_0, {1}[1] input_1, {2}[1] input_2)
    => ({3}[1] output_0, {4}[1] output_1, {5}[1] output_2) {{
    [VariadicNode0] output_0, output_1, output_2
        = test.VariadicNode(input_0, input_1, input_2) }}"""
FUSE_SELECT_FILTER = """(float[a] vector_1, float[b] vector_2, int32[1] alpha, int32[c] indices)
    => (float[d] vector_filtered) {
    fused = v2.Fuse(vector_1, vector_2, alpha)
    selected = v2.Select(indices)
    gathered = Gather(fused, selected)
    vector_filtered = v2.Filter(gathered) }"""

GRAPHS = {
    "matmul_1": MATMUL,
    "sequence_length": "(seq(float[]) X) => (int64 Y) { Y = SequenceLength(X) }",
    "overridable_initializer": """(bool[1, 1] Label, string[1, 1] F2, float[1, 1] F1)
        => (bool[1, 1] Label0, string[1, 1] F20, float[1, 1] F11) <float[1, 1] F1 = {1}> {
        Label0 = Identity(Label) F20 = Identity(F2) F11 = Identity(F1) }""",
    "foo_1": """(float[3, 2] X) => (float[3, 2] Y) <float[3, 2] W = {1, 2, 3, 4, 5, 6}> {
        Y = test.Foo(X, W) }""",
    "foo_3": "(float[3, 2] X, double[3, 2] W) => (float[3, 2] Y) { Y = test.Foo(X, W) }",
    "foo_bar_1": """(float[1] X1, float[1] X2, float[1] X3) => (float[1] Y) {
        Y = test.FooBar(X1, X2, X3) }""",
    "foo_bar_2": """(float[1] X1, float[1] X2) => (float[1] Y) { Y = test.FooBar(X1, "", X2) }""",
    "foo_bar_3": """(float[1] X) => (float[1] Y) {
        Y = test.FooBar_Attr<int_attr = 1, float_attr = 2.0, ints_attr = [1, 2],
            floats_attr = [3.0, 5.0], string_attr = "add">(X) }""",
    "VariedInputCustomOp": """(float[3] X, float[3] Y) => (float[1] Z)
        <int64[1] one = {1}, int64[1] two = {2}, double[1] b, float[1] a> {
        a = abc.Slice(X, one, two)
        wide = Cast<to = 11>(Y)
        end = Add(one, two)
        b = abc.Slice(wide, two, end)
        narrow = Cast<to = 1>(b)
        Z = Add(a, narrow) }""",
    "custom_op_variadic_io": VARIADIC.format(*3 * ["string"], *3 * ["int64"]),
    "custom_op_variadic_undef_io": VARIADIC.format(
        "string", "int64", "float", "float", "int64", "string"
    ),
    "custom_op_single_schema_multi_kernel": """(float[10] X) => (float[1] Y, int32[1] Z)
        <int64[1] eight = {8}, int64[1] ten = {10}> {
        Y = v2.MulTop(X)
        last = Slice(X, eight, ten)
        whole = Cast<to = 6>(last)
        Z = v2.MulTop(whole) }""",
    "custom_op_library/custom_op_test": """(float[3, 5] input_1, float[3, 5] input_2)
        => (int32[3, 5] output) {
        sum = test.customop.CustomOpOne(input_1, input_2)
        output = test.customop.CustomOpTwo(sum) }""",
    "custom_op_library/attr_tester": """(float[d] input_0) => (float[d] output_0) {
        twice = test.customop.AttrTesterIntFloat<a_int = 1, a_float = 2.0, ints = [3, 4, 5],
            floats = [6.0, 7.0, 8.0]>(input_0)
        output_0 = test.customop.AttrTesterString<a_string = "iamastring",
            strings = ["more", "strings"]>(twice) }""",
    "custom_op_library/copy_2_inputs_2_outputs": """(float[n] input_0, float[n] input_1)
        => (float[n] output_0, float[n] output_1) {
        output_0, output_1 = test.customop.CopyTensorArrayAllVariadic(input_0, input_1) }""",
    "custom_op_library/copy_3_inputs_3_outputs": """
        (float[n] input_0, float[n] input_1, float[n] input_2)
        => (float[n] output_0, float[n] output_1, float[n] output_2) {
        output_0, output_1, output_2
            = test.customop.CopyTensorArrayCombined(input_0, input_1, input_2) }""",
    "custom_op_local_function/custom_ops_type_inference_fails_0": f"""
        (float[2, 2] X) => (float[2, 4] Y) <float[2, 4] W = {{1, 2, 3, 4, 5, 6, 7, 8}}> {{
        Y = local.Product(X, W) }}
        <domain: "local", opset_import: ["{GEMM}" : 1]>
        Product (a, b) => (c) {{ c = {GEMM}.CustomGemmFloat(a, b) }}""",
    "fuse_select_filter": FUSE_SELECT_FILTER,
    "fuse_select_filter_opset_8": FUSE_SELECT_FILTER,
    "merge": """(string[a] str_in_1, string[1] str_in_2) => (string[b] str_out) {
        str_out = v2.Merge<reverse = 1>(str_in_1, str_in_2) }""",
    "optional_2": """(float[a] float_in_1, float[b] float_in_2) => (float[c] float_out_1) {
        float_out_1 = v2.Box(float_in_1, float_in_2) }""",
    "optional_3": """(float[a] float_in_1, float[b] float_in_2, float[c] float_in_3)
        => (float[d] float_out_1, float[e] float_out_2) {
        float_out_1, float_out_2 = v2.Box(float_in_1, float_in_2, float_in_3) }""",
}
OWN_OPSETS = {"fuse_select_filter": {"v2": 15}, "fuse_select_filter_opset_8": {"v2": 8}}


def parsed(graph, **opsets):
    used = {name: n for name, n in (OPSETS | opsets).items() if f"{name}." in graph or not name}
    imports = ", ".join(f'"{name}" : {n}' for name, n in used.items())
    return onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]> main {graph}")


def with_metadata():
    model = parsed(MATMUL)
    model.producer_name, model.model_version = "Hari", 1
    model.doc_string = "This is a test model with a valid ORT config Json"
    model.graph.name, model.graph.doc_string = "matmul test", "graph description"
    config = (
        '{"session_options": {"inter_op_num_threads": 5, "intra_op_num_threads": 2, '
        '"graph_optimization_level": 99, "enable_profiling": 1}}'
    )
    onnx.helper.set_model_props(model, {"ort_config": config, "dummy_key": "dummy_value"})
    return model


def save_with_external_weights(folder):
    """Its tests expect a saved copy to have the same file of weights, so it has only one there."""
    model = parsed("""(float[1, 4, 8, 8] x) => (float[1, 4, 6, 6] y) <float scale = {0.1}> {
        w = DequantizeLinear(codes, scale) y = Conv(x, w) }""")
    codes = np.arange(144, dtype=np.uint8).reshape(4, 4, 3, 3)
    model.graph.initializer.append(numpy_helper.from_array(codes, "codes"))
    name = "conv_qdq_external_ini"
    external = {"save_as_external_data": True, "location": f"{name}.bin", "size_threshold": 100}
    onnx.save(model, folder / f"{name}.onnx", **external)


def write(folder):
    for script, arguments in SCRIPTS.items():
        place = (folder / script).parent
        place.mkdir(parents=True, exist_ok=True)
        build_with(sys.executable, "-c", RUN_SCRIPT, TESTDATA / script, *arguments, cwd=place)
    shutil.copy(TESTDATA / "lora/two_params_lora_model.onnx_adapter", folder / "lora")
    shutil.copy(real_library().parents[1] / "datasets/mul_1.onnx", folder)
    for name, graph in GRAPHS.items():
        (folder / name).parent.mkdir(exist_ok=True)
        onnx.save(parsed(graph, **OWN_OPSETS.get(name, {})), folder / f"{name}.onnx")
    onnx.save(with_metadata(), folder / "model_with_valid_ort_config_json.onnx")
    save_with_external_weights(folder)
