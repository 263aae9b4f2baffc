"""What a launch gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from cktile_common.mfma import Evidence
from cktile_common.source import Location


@dataclass(frozen=True)
class Finding:
    """One fault that a check found."""

    kind: str
    severity: Literal["error", "warning"]
    message: str
    locations: tuple[Location, ...] = ()


@dataclass(frozen=True, eq=False)
class Run:
    """The outcome of one launch."""

    kernel: str
    backend: str
    device: str
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """The arrays that the kernel may write, by parameter name: the caller's own memory."""
    findings: tuple[Finding, ...] = ()
    probes: Mapping[str, Any] = field(default_factory=dict)
    evidence: Mapping[str, Evidence] = field(default_factory=dict)
