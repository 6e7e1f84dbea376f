"""Under a container's memory limit, a run that is too large is an error and not a kill."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.helpers import parse

MIB = 1 << 20
PROGRAM = """
import os, sys
with open(sys.argv[1], "w") as members:
    members.write(str(os.getpid()))
import numpy as np, onward
session = onward.InferenceSession(sys.stdin.buffer.read())
for mib in sys.argv[2:]:
    try:
        outputs = session.run(None, {"size": np.array([int(mib) << 18])})
        print(len(outputs), flush=True)
        del outputs
    except onward.errors.Fail as error:
        print(error, flush=True)
"""


@pytest.fixture
def group():
    """A control group below the test's own, with 400 MiB and no swap."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {controllers: path for _, controllers, path in lines}
    if "memory" in paths:
        parent = f"/sys/fs/cgroup/memory{paths['memory']}"
        limits = {"memory.limit_in_bytes": 400 * MIB, "memory.memsw.limit_in_bytes": 400 * MIB}
    else:
        parent = f"/sys/fs/cgroup{paths.get('', '/')}"
        limits = {"memory.max": 400 * MIB, "memory.swap.max": 0}
    folder = Path(parent) / f"onward-test-{os.getpid()}"
    try:
        folder.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a control group: {error}")
    try:
        if not all((folder / name).exists() for name in limits):
            pytest.skip("a new control group here has no limits on memory and swap")
        for name, limit in limits.items():
            (folder / name).write_text(str(limit))
        yield folder
    finally:
        folder.rmdir()


@pytest.mark.parametrize(
    ("outputs", "body", "sizes"),
    [
        ("float[] y", "y = ConstantOfShape(size)", [100, 600, 200]),
        # Both outputs are allocated before either is written.
        (
            "float[] y, float[] z",
            "one = Expand(v, size) y, z = Split<num_outputs = 2>(one)",
            [50, 220, 100],
        ),
        # Each iteration takes a little memory, and keeps it.
        (
            "float[] y",
            """n = Div(size, part) y = Loop(n, "") <body = b (int64 i, bool c) =>
               (bool d, float[] s) { d = Identity(c) f = Cast<to = 1>(i) s = Expand(f, part) }>""",
            [50, 600, 50],
        ),
    ],
    ids=["one block", "blocks not yet written", "small blocks"],
)
def test_a_run_past_the_limit_fails_and_the_session_goes_on(group, outputs, body, sizes):
    graph = f"(int64[1] size) => ({outputs}) {{ {body} }}"
    model = parse(graph, 18, v=np.float32(1), part=[1 << 16])
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM, group / "cgroup.procs", *map(str, sizes)],
        input=model.SerializeToString(),
        stdout=subprocess.PIPE,
        check=True,
    )
    before, refused, after = result.stdout.decode().splitlines()
    assert before == after == str(outputs.count("float"))
    assert "out of memory" in refused
    assert "container's limit" in refused
