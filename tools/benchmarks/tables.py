"""How results are written: Markdown tables, in which a miss says so."""

from collections.abc import Iterable, Iterator, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    for row in rows:
        yield f"| {' | '.join(row)} |"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return (
        f"{seconds * scale:.3g} {unit}"
        if seconds * scale < 999.5
        else f"{seconds * scale:.0f} {unit}"
    )


def against(target: float | None, ratio: float) -> list[str]:
    """The cells for a ratio and its target."""
    goal = "" if target is None else f"{target:g}x" + (", **miss**" if ratio < target else "")
    return [f"{ratio:.2f}x", goal]
