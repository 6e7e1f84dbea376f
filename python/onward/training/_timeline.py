"""Merging the profiles of all ranks into one timeline."""

from onward import _core
from onward._trace import Trace, trace_of
from onward.training._parallel import Parallel

_CALL = "end_profiling"


def timeline(profile: _core.Profile, parallel: Parallel | None) -> Trace:
    if parallel is None:
        return trace_of(profile.events())
    # Machines' clocks differ, but ranks that are all there leave an exchange at the same moment.
    parallel._exchange(_CALL, None)
    parallel._exchange(_CALL, None)
    ages = parallel._exchange(_CALL, profile.elapsed_us())
    rank = parallel.rank
    name = f"rank {rank} (replica {parallel.replica}, stage {parallel.stage})"
    own = [
        {"name": "process_name", "ph": "M", "pid": rank, "args": {"name": name}},
        *trace_of(profile.events(), rank, max(ages) - ages[rank]),
    ]
    return [event for trace in parallel._exchange(_CALL, own) for event in trace]
