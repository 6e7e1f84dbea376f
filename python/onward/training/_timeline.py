"""Merging the profiles of all ranks into one timeline."""

from onward import _core
from onward.training._parallel import Parallel

_CALL = "end_profiling"


def timeline(profile: _core.Profile, parallel: Parallel | None) -> list[str]:
    if parallel is None:
        return profile.trace()
    # Machines' clocks differ, but ranks that are all there leave an exchange at the same moment.
    parallel._exchange(_CALL, None)
    parallel._exchange(_CALL, None)
    ages = parallel._exchange(_CALL, profile.elapsed_us())
    rank = parallel.rank
    name = f"rank {rank} (replica {parallel.replica}, stage {parallel.stage})"
    own = profile.trace_as(rank, name, max(ages) - ages[rank])
    return [event for trace in parallel._exchange(_CALL, own) for event in trace]
