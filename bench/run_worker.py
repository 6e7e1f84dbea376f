"""Run a module of workers/ as a program: python run_worker.py NAME [ARGUMENT...]

Starting here puts this folder on the worker's `sys.path`, whichever Python runs it.
"""

import runpy
import sys

if __name__ == "__main__":
    runpy.run_module(f"workers.{sys.argv.pop(1)}", run_name="__main__", alter_sys=True)
