"""What a Windows user does. Windows Python runs it, with the folder that the test has filled."""

import os
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import onward as ort
from onward import errors, training

DML = "DmlExecutionProvider"
FOLDER = Path(sys.argv[1])
MODEL = FOLDER / "r\u00e9seau \u7f51\u7edc.onnx"
DATA = dict(np.load(FOLDER / "data.npz"))


def expect_error(kind, words, work):
    try:
        work()
    except kind as error:
        message = str(error)
    else:
        message = "no error"
    assert words in message, message


def check(session, x=DATA["x"], y=DATA["y"]):
    np.testing.assert_allclose(session.run(None, {"x": x})[0], y, 0, 1e-5)


def on_directml():
    warnings.simplefilter("error")
    assert ort.get_available_providers() == [DML, "CPUExecutionProvider"]
    patterns = ort.SessionOptions()
    patterns.enable_mem_pattern = True
    patterns.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    for options in (None, patterns):
        session = ort.InferenceSession(MODEL, options, providers=[DML])
        assert {each.provider for each in session.get_node_placements()} == {DML}
        check(session)
        check(session, DATA["x"][:1], DATA["y"][:1])
    return session


def with_much_data_and_many_operators():
    """Overflow the buffers for copies, one command list, and the heap of descriptors."""
    x = np.arange(5_000_001, dtype=np.float32)
    np.testing.assert_array_equal(ort.OrtValue.ortvalue_from_numpy(x, "dml").numpy(), x)
    chain = ort.InferenceSession(FOLDER / "chain.onnx", providers=[DML])
    check(chain, DATA["x"], DATA["chained"])


def with_files_and_threads():
    session = ort.InferenceSession(MODEL, ort.SessionOptions(intra_op_num_threads=2))
    failures = []
    threading.excepthook = failures.append
    threads = [threading.Thread(target=check, args=[session]) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == []

    trainer = training.Trainer(MODEL, "mse")
    deep = FOLDER.joinpath(*["\u00e4" * 60] * 5)
    deep.mkdir(parents=True, exist_ok=True)
    for folder in (FOLDER, deep):
        for _ in range(2):
            trainer.train_step({"x": DATA["x"], "labels": DATA["y"] + 1})
            trainer.save_checkpoint(folder / "\u03bb.ckpt")
        trainer.load_checkpoint(folder / "\u03bb.ckpt")
    assert [path.name for path in deep.iterdir()] == ["\u03bb.ckpt"]
    trainer.export(MODEL)
    check(session)
    expect_error(
        errors.NoSuchFile, "\u00e9.onnx'", lambda: ort.InferenceSession(FOLDER / "\u00e9.onnx")
    )
    expect_error(errors.NoSuchFile, "a folder", lambda: trainer.load_checkpoint(FOLDER))
    expect_error(errors.Fail, "cannot write", lambda: trainer.save_checkpoint(FOLDER / "no/a.ckpt"))


def when_the_device_is_removed(session):
    os.environ["STAND_IN_HANGS"] = "1"
    for _ in range(2):
        expect_error(errors.Fail, "the GPU was removed from this process", lambda: check(session))


if __name__ == "__main__":
    first = on_directml()
    with_much_data_and_many_operators()
    with_files_and_threads()
    when_the_device_is_removed(first)
    print("all is well")
