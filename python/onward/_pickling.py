"""The version that Onward's pickles carry."""

from typing import Any

from onward.errors import Fail

VERSION = 1


def stamped(fields: dict[str, Any]) -> dict[str, Any]:
    return {"onward_pickle": VERSION, "fields": fields}


def contents(state: dict[str, Any]) -> dict[str, Any]:
    if state["onward_pickle"] > VERSION:
        raise Fail(
            f"this pickle has format {state['onward_pickle']}, "
            f"and this Onward reads up to {VERSION}; upgrade it"
        )
    fields: dict[str, Any] = state["fields"]
    return fields
