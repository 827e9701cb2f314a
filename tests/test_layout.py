"""Imports point only downward."""

import re
from pathlib import Path

import pynn

ROOT = Path(pynn.__file__).parent
GROUND = {"arrays", "checks", "errors", "files", "threads", "version"}
ABOVE_NETWORKS = [
    "data",
    "comparison",
    "forecasting",
    "export",
    "loading",
    "cli",
    "__init__",
    "__main__",
]


def floor(name):
    if name in ABOVE_NETWORKS:
        return 3 + ABOVE_NETWORKS.index(name)
    return 0 if name in GROUND else 1 if name == "backends" else 2


def test_no_module_imports_from_above():
    upward = []
    for path in ROOT.rglob("*.py"):
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        text = path.read_text(encoding="utf-8")
        imported = re.findall(r"^ *(?:from|import) pynn(?:\.| import )(\w+)", text, re.MULTILINE)
        upward += [(path.name, name) for name in imported if floor(name) > floor(own)]
    assert upward == []
