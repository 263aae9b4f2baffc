"""Whole programs: CPU time of `cktile run` and its HIP program together, with checks on"""

from __future__ import annotations

import functools
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Figure, best_seconds

LAUNCHES = 1000
SOURCE = """
#include <hip/hip_runtime.h>
__global__ void set(int* p, int value) { p[threadIdx.x] = value; }
int main(int, char** arguments) {
  const int launches = atoi(arguments[1]), allocations = atoi(arguments[2]);
  int* p;
  for (int i = 0; i < allocations; i++) if (hipMalloc(&p, 4096)) return 1;
  for (int i = 1; i <= launches; i++) set<<<1, 128>>>(p, i);
  int last;
  return hipMemcpy(&last, p, 4, hipMemcpyDeviceToHost) || last != launches || hipDeviceReset();
}
"""


def _cktile(folder: str, *arguments: object) -> None:
    """Python's bytecode is cached in `folder`, as it is in an installed package."""
    variables = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "cktile", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)


def _childrens_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "launches.hip"), Path(folder, "launches")
        source.write_text(SOURCE)
        try:
            _cktile(folder, "cc", source, "-o", program)
        except subprocess.CalledProcessError:
            yield Figure("`cktile run`", None, detail="needs the extras `hip` and `triton`")
            return
        sizes = [(1, 1), (1 + LAUNCHES, 1), (1, 2000), (1 + LAUNCHES, 2000)]
        runs = (functools.partial(_cktile, folder, "run", program, *size) for size in sizes)
        start, many, crowded, both = best_seconds(*runs, rounds=3, clock=_childrens_seconds)
    yield Figure("a program of one launch, warm cache", start, "s", 1)
    yield Figure("a small launch", 1e3 * (many - start) / LAUNCHES, "ms", 0.5)
    yield Figure("the same among 2,000 allocations", 1e3 * (both - crowded) / LAUNCHES, "ms", 0.5)
