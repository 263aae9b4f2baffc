"""Connects each `Port` to the higher room that provides it. See `base/ports.py`.

The imports are deferred because most programs draw no picture and print no finding.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from cktile_common.base import pictured
from cktile_common.hardware import dtypes
from cktile_common.layout import tracing
from cktile_common.layout.cpp import warp_gemms
from cktile_common.runtime import results


def _caster() -> Callable[..., Any]:
    from cktile_common.lang.casts import cast

    return cast


def _tracer() -> tracing.Tracer:
    from cktile_common.tile import layout_tracer

    return layout_tracer


def _warp_gemms() -> Mapping[str, warp_gemms.WarpGemmFacts]:
    from cktile_common.tile.named_warp_gemms import named_warp_gemms

    return named_warp_gemms()


def _painter() -> Callable[..., pictured.Drawing]:
    from cktile_common.display.pictures.subjects import draw

    return draw


def _forms() -> results.Forms:
    from cktile_common.display.reports import forms

    return forms


def connect_ports() -> None:
    dtypes.caster.connect(_caster)
    tracing.tracer.connect(_tracer)
    warp_gemms.by_name.connect(_warp_gemms)
    pictured.painter.connect(_painter)
    results.forms.connect(_forms)
