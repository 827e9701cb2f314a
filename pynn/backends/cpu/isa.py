"""Chooses the build of the core that suits this CPU."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

if find_spec("pynn.backends.cpu._probe") is None:
    raise ImportError(
        "pynn's compiled core is not built for this Python. In the checkout, run "
        "`pip install -e .`; or run `pip install .` and import pynn from another folder."
    )

from pynn.backends.cpu._probe import instruction_sets

AVAILABLE = instruction_sets()
CHOSEN = os.environ.get("PYNN_ISA", "").lower() or AVAILABLE[0]
if CHOSEN not in AVAILABLE:
    raise ImportError(f"PYNN_ISA is {CHOSEN!r}, but this CPU runs only {', '.join(AVAILABLE)}")


@cache
def load_core(isa: str, bits: int) -> ModuleType:
    return import_module(f"pynn.backends.cpu._core_{isa}_{bits}")
