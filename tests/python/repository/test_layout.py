"""The source's folders depend on each other in one direction only."""

import collections
import graphlib
import re

from support.paths import ROOT


def test_no_cpp_folder_leads_back_to_itself():
    uses = collections.defaultdict(set)
    for path in [*ROOT.glob("src/**/*.h"), *ROOT.glob("src/**/*.cpp")]:
        folder = path.parent.relative_to(ROOT / "src").as_posix()
        uses[folder] |= set(re.findall(r'#include "(.*)/', path.read_text())) - {folder}
    assert next(graphlib.TopologicalSorter(uses).static_order()) in ("base", "providers/cpu/simd")
