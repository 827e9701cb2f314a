"""What a gradient check found."""

from typing import Any, NamedTuple

import numpy as np

DIFFERENCE_TOLERANCE = 1e-5
FLOAT32_TOLERANCE = 1e-3
BFLOAT16_TOLERANCE = 0.1  # it keeps 8 bits, where float32 keeps 24


class Finding(NamedTuple):
    """The worst errors in one tensor or gate, as shares of its largest gradient."""

    name: str
    depth: int | None
    error: float  # float64 kernels against central differences
    float32_error: float  # float32 kernels against float64
    probes: int
    kinks: int  # probes that were set aside; a tensor that has only these has not been checked
    bfloat16_error: float | None = None  # likewise, for a model in mixed_bfloat16

    @property
    def passed(self) -> bool:
        exact = self.error <= DIFFERENCE_TOLERANCE and self.probes > self.kinks
        brain = (self.bfloat16_error or 0) <= BFLOAT16_TOLERANCE
        return bool(exact and brain and self.float32_error <= FLOAT32_TOLERANCE)

    def merged(self, other: Finding) -> Finding:
        """The worse of each error, NaN being the worst, over the probes of both."""
        worst: dict[str, Any] = {
            field: float(np.maximum(getattr(self, field), getattr(other, field)))
            for field in ("error", "float32_error", "bfloat16_error")
            if getattr(self, field) is not None
        }
        counts = self._replace(probes=self.probes + other.probes, kinks=self.kinks + other.kinks)
        return counts._replace(**worst)


class GradientReport:
    def __init__(self, findings: list[Finding]) -> None:
        self.findings = findings
        self.failures = [finding for finding in findings if not finding.passed]
        self.passed = not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(finding.name for finding in self.failures))
        return f"FAILED: {names}" if names else f"Passed: all {len(self.findings)} gradients agree."

    def __str__(self) -> str:
        width = max(len(finding.name) for finding in self.findings)
        brain = "  bfloat16" if self.findings[0].bfloat16_error is not None else ""
        lines = [f"{'Gradient of':<{width}}  depth  differences  float32{brain}  probes  kinks"]
        lines += [
            f"{each.name:<{width}}  {each.depth or 'all':>5}  {each.error:>11.1e}  "
            f"{each.float32_error:>7.1e}{brain and f'{each.bfloat16_error:>10.1e}'}"
            f"  {each.probes:>6}  {each.kinks:>5}"
            f"{'' if each.passed else '  FAILED'}"
            for each in self.findings
        ]
        return "\n".join([*lines, repr(self)])
