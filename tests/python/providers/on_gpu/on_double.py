"""The counts and the injected errors of the double of CUDA that this process has loaded."""

import ctypes
from contextlib import contextmanager

from support.gpus import DOUBLE

double = ctypes.CDLL(DOUBLE / "libcuda.so.1")
double.double_count.restype = ctypes.c_int64


def count(what):
    return double.double_count(what.encode())


def inject(function, error, after=0, times=1):
    double.double_inject(function.encode(), after, times, error)


@contextmanager
def counting(*names):
    """Yield a dictionary that will say how much each count has grown, unless it has not."""
    before, growth = [*map(count, names)], {}
    yield growth
    growth |= {x: count(x) - old for x, old in zip(names, before, strict=True) if count(x) != old}
