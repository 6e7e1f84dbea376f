"""Scan, against onnxruntime."""

from support.helpers import check, floats, parse


def test_scan_in_every_direction(rng):
    model = parse("""(float[2] s, float[2, 4] x) => (float[2] t, float[] y) {
        t, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                    scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] a, float[2] v) => (float[2] a2, float[2] o)
                { a2 = Add(a, v) o = Mul(a2, s) }>(s, x) }""")
    check(model, {"s": floats(rng, 2), "x": floats(rng, 2, 4)})
