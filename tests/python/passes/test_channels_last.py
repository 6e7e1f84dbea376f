"""On the CPU, layers between convolutions keep their tensors channels-last."""

from support.helpers import check, f32, floats, parse


def test_layers_of_a_decoder_stay_channels_last(rng):
    model = parse(
        """(float[1, 8, 5, 6] x) => (float[] y) {
            a = Conv(x, w)
            b = Resize <mode = "linear"> (a, , scales)
            c = ConvTranspose <strides = [2, 2]> (b, w)
            d = Relu(c)
            y = Conv(d, w)
        }""",
        w=floats(rng, 8, 8, 3, 3),
        scales=f32([1, 1, 2, 3]),
    )
    assert check(model, {"x": floats(rng, 1, 8, 5, 6)}).split().count("Transpose") == 2


def test_one_dimensional_layers_stay_channels_last(rng):
    """At rank 3 a Transpose is its own inverse, so a rule could undo its own work for ever."""
    model = parse(
        """(float[1, 8, n] x, float[1, 8, n] other, float[1, 8, 1] gain) => (float[] y) {
            a = Conv(x, narrow)
            b = Add(a, other)
            c = Conv(b, narrow)
            d = Concat <axis = 1> (c, other)
            e = Conv(d, wide)
            f = Mul(e, gain)
            y = Conv(f, narrow)
        }""",
        narrow=floats(rng, 8, 8, 1),
        wide=floats(rng, 8, 16, 3),
    )
    inputs = {
        "x": floats(rng, 1, 8, 9),
        "other": floats(rng, 1, 8, 9),
        "gain": floats(rng, 1, 8, 1),
    }
    # The Transpose between the convolutions belongs to the gain.
    assert check(model, inputs).endswith("Conv Transpose FusedChain Conv Transpose")
