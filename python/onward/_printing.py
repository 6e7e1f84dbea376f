"""Showing names that come from files, without their line breaks and terminal codes."""


def plain(value: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))
