"""The kernels that the real NVRTC has compiled for the double of CUDA, and their instructions."""

import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path


@dataclass
class Kernel:
    cubin: Path

    @property
    def name(self):
        return self.cubin.stem.split("-")[0].removeprefix("onward_")

    @property
    def target(self):
        return int(self.cubin.stem.split("-")[2])

    def defines(self, macros):
        source = self.cubin.with_name(self.cubin.stem.rpartition("-")[0] + ".cu").read_text()
        return all(f"#define {name} {value} \n" in source for name, value in macros.items())

    @property
    def log(self):
        return self.cubin.with_suffix(".log").read_text()

    def spilled_bytes(self):
        """Return what the assembler says of registers that it has had to keep in memory."""
        counts = re.findall(r"(\d+) bytes spill", self.log)
        assert counts, self.log
        return sum(map(int, counts))

    @cached_property
    def instructions(self):
        """Return each instruction, and among them each label, which ends with a colon."""
        tool = distribution("nvidia-cuda-nvdisasm").locate_file("nvidia/cu13/bin/nvdisasm")
        listing = subprocess.check_output([tool, "--print-code", self.cubin], text=True)
        found = re.findall(r"(?m)^(\.L\w+:)|/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", listing)
        return [label or instruction for label, instruction in found]

    def longest_loop(self):
        """Return the instructions from a label to the branch back to it."""
        code, loops = self.instructions, []
        for end, instruction in enumerate(code):
            label = re.search(r"BRA.*`\((\S+)\)", instruction)
            if label and f"{label[1]}:" in code[:end]:
                loop = code[code.index(f"{label[1]}:") : end + 1]
                loops.append([each for each in loop if not each.endswith(":")])
        return max(loops, key=len)


def compiled_kernels(folder):
    return [Kernel(path) for path in sorted(folder.glob("*.cubin"))]


def wide(operation, instructions):
    """Count the loads (LDG) or stores (STG) of 16 bytes."""
    return sum(bool(re.search(rf"\b{operation}\S*\.128", each)) for each in instructions)
