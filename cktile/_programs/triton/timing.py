"""Autotuning and benchmarks, where there is no time to measure."""

from __future__ import annotations

import contextlib
import copy
import inspect
import math
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal
from unittest import mock

import triton.testing
from triton.runtime.autotuner import Autotuner

from cktile._programs.triton.gpu import Gpu, Trial

Function = Callable[..., Any]
Autotune = Literal["first", "all"]

MILLISECONDS = 1.0
"""What everything takes, so that among the configurations that fit, the first wins."""
MEANINGLESS = "times mean nothing here: the kernels run on an emulator, not on a GPU"
_BENCHMARKERS = ("do_bench", "do_bench_cudagraph", "do_bench_proton", "do_bench_cudagraph_proton")


class _Settled(dict[str, Any]):
    """A tuner's arguments, once a configuration fits them."""


def _call_once(function: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    function()
    return [MILLISECONDS] * len(quantiles)


def _try_configuration(gpu: Gpu, autotune: Autotune) -> Function:
    """For `Autotuner._bench`, which gives three times, all infinite if it does not fit."""
    bench = Autotuner._bench

    def try_configuration(tuner: Autotuner, /, *args: Any, config: Any, **meta: Any) -> Any:
        # Triton makes `nargs` anew for each launch, so a mark on it lasts for one search.
        if autotune == "first" and isinstance(tuner.nargs, _Settled):
            return [math.inf] * 3
        with (
            mock.patch.dict(vars(tuner), do_bench=_call_once),
            gpu.trying(Trial(str(config), runs=autotune == "all")),
        ):
            times = bench(tuner, *args, config=config, **meta)
        if math.isfinite(times[0]):
            tuner.nargs = _Settled(tuner.nargs)
        return times

    return try_configuration


def _search_without_saving(tuner: Autotuner, key: Any, configs: Any, search: Function) -> bool:
    """For `check_disk_cache`. A real GPU would take our choice from there for a measured one."""
    search()
    return False


def _benchmarker(real: Function, note: Callable[[str], None]) -> Function:
    def benchmark(*args: Any, **kwargs: Any) -> float | list[float]:
        given = inspect.signature(real).bind(*args, **kwargs).arguments
        note(f"{MEANINGLESS}. {real.__name__} calls its function once, and gives 1 ms")
        for tensor in given.get("grad_to_none") or ():
            tensor.grad = None
        times = _call_once(given["fn"], given.get("quantiles") or [0.5])
        return times if len(times) > 1 or given.get("return_mode") == "all" else times[0]

    return benchmark


def _report(note: Callable[[str], None]) -> Function:
    """For `Mark.run`. A report's later sizes are there to load a GPU, and would take hours."""
    run = triton.testing.Mark.run

    def first_row(benchmark: Any) -> Any:
        short = copy.copy(benchmark)
        short.x_vals = list(benchmark.x_vals)[:1]
        return short

    def report(
        mark: Any,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        note(f"{MEANINGLESS}. perf_report runs only its first size, and shows and saves no plot")
        short, whole = copy.copy(mark), mark.benchmarks
        is_one = isinstance(whole, triton.testing.Benchmark)
        short.benchmarks = first_row(whole) if is_one else list(map(first_row, whole))
        return run(short, False, print_data, "", *args, **kwargs)

    return report


@contextlib.contextmanager
def _idle_profiler(note: Callable[[str], None]) -> Iterator[None]:
    """Proton would look for a GPU's runtime, and its viewer for the profile that it wrote."""
    try:
        import triton.profiler as proton
    except ImportError:  # Triton can be built without it.
        yield
        return

    def start(*args: Any, **kwargs: Any) -> int:
        note(f"{MEANINGLESS}. Proton records and shows nothing")
        return 0

    def nothing(*args: Any, **kwargs: Any) -> None:
        pass

    viewer = types.ModuleType("triton.profiler.viewer")
    vars(viewer).update(parse=lambda *args, **kwargs: (None, []), print_tree=nothing)
    idle: dict[str, Any] = dict.fromkeys(("activate", "deactivate", "finalize"), nothing)
    real_viewer = sys.modules.get(viewer.__name__)
    with mock.patch.multiple(proton, start=start, viewer=viewer, **idle, create=True):
        sys.modules[viewer.__name__] = viewer
        try:
            yield
        finally:
            del sys.modules[viewer.__name__]
            if real_viewer:
                sys.modules[viewer.__name__] = real_viewer


@contextlib.contextmanager
def without_timing(gpu: Gpu, autotune: Autotune, note: Callable[[str], None]) -> Iterator[None]:
    benchmarkers: dict[str, Any] = {
        name: _benchmarker(getattr(triton.testing, name), note)
        for name in _BENCHMARKERS
        if hasattr(triton.testing, name)
    }
    with (
        mock.patch.object(Autotuner, "_bench", _try_configuration(gpu, autotune)),
        mock.patch.object(Autotuner, "check_disk_cache", _search_without_saving),
        mock.patch.object(triton.testing.Mark, "run", _report(note)),
        mock.patch.multiple(triton.testing, **benchmarkers),
        _idle_profiler(note),
    ):
        yield
