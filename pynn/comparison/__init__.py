"""The comparison of models: suites, runs, statistics and the report."""

from typing import Any

__all__ = ["Comparison", "compare"]


def __getattr__(name: str) -> Any:
    # Workers and trained models use the suites alone, and need not load pandas, arch or matplotlib.
    if name in __all__:
        from pynn.comparison import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
