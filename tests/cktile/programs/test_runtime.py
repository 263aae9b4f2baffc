"""The drop-in HIP runtime, through programs and through hip-python."""

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cktile._programs.hip.library import SONAMES, forwarded_functions, library_folder
from cktile._programs.hip.runtime import serving
from cktile._programs.hip.runtime.errors import Status
from tests.cktile.programs.running import SOURCES, built, cktile

ROCM = Path(os.environ.get("CKTILE_TEST_ROCM", "/no/rocm"))
AMDS_LIBRARY = ROCM / "lib/libamdhip64.so.6"
needs_rocm = pytest.mark.skipif(not AMDS_LIBRARY.exists(), reason="needs CKTILE_TEST_ROCM")


def test_every_case_passes_and_nothing_is_found():
    source = SOURCES / "runtime.hip"
    done = cktile("run", built(source))
    names = re.findall(r"^CASE\((\w+)\)", source.read_text(), re.MULTILINE)
    assert re.findall(r"^passed (\w+)", done.stdout, re.MULTILINE) == names, done.stdout
    assert done.returncode == 0 and done.stderr.endswith("gfx942: no findings\n"), done.stderr
    assert "never freed" not in done.stderr
    assert done.stderr.count("event times") == 1
    assert re.search(r"hipIpcGetMemHandle at runtime.hip:\d+ .*hipErrorNotSupported", done.stderr)
    # The device's line, and then the same from the host's own printf.
    on_device, on_host = done.stdout.partition("before\n")[2].splitlines()[:2]
    assert on_device == on_host and on_host.startswith("lane 0| 1.00|ab  |0xff")


def test_a_program_started_alone_says_how_to_start_it():
    done = subprocess.run([built(SOURCES / "runtime.hip"), "rows"], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("cktile run -- PROGRAM") == 1


def test_code_for_another_target_is_an_error_and_not_a_silent_pass():
    done = cktile("run", "--target", "gfx90a", built(SOURCES / "faults.hip"), "variable")
    assert done.returncode == 1 and "error: unsupported in name_block" in done.stderr
    assert "no code for gfx90a, only for: gfx942" in done.stderr


def test_all_that_is_served_is_exported():
    assert set(serving.FUNCTIONS) - set(forwarded_functions()) == set()


@needs_rocm
def test_the_exports_and_error_texts_are_those_of_amds_library():
    from elftools.elf.elffile import ELFFile

    def exports(path):
        with path.open("rb") as file:
            symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            return {s.name for s in symbols if s["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS")}

    lacking = exports(AMDS_LIBRARY) - exports(library_folder() / SONAMES[1])
    assert {name for name in lacking if re.match("(__)?hip[A-Z]", name)} == {"__hipGetPCH"}
    amd = ctypes.CDLL(str(AMDS_LIBRARY))
    amd.hipGetErrorName.restype = amd.hipGetErrorString.restype = ctypes.c_char_p
    for status in Status:
        assert amd.hipGetErrorName(status).decode() == status.hip_name
        assert amd.hipGetErrorString(status).decode() == status.text


@needs_rocm
@pytest.mark.skipif(not shutil.which("clang-22"), reason="needs clang-22")
def test_a_program_of_rocm_6_with_its_own_heap_and_grid_barrier(tmp_path):
    """`cktile cc` hands over to a hipcc, here clang's own driver with AMD's library and bitcode."""
    from cktile._programs.hip.compiler.tools import triton_backend

    hipcc = tmp_path / "bin/hipcc"
    hipcc.parent.mkdir()
    hipcc.write_text(
        f'#!/bin/sh\nexec clang++-22 "$@" --rocm-path={ROCM} --hip-version=6.3.0 -no-hip-rt '
        f"--rocm-device-lib-path={ROCM}/lib/amdgcn/bitcode -isystem {triton_backend()}/include "
        f"-include __clang_hip_runtime_wrapper.h -D__HIP_PLATFORM_AMD__ --offload-compress "
        f"-Wl,{AMDS_LIBRARY},--disable-new-dtags,-rpath,{ROCM}/lib,--allow-shlib-undefined\n"
    )
    hipcc.chmod(0o755)
    done = cktile("cc", SOURCES / "rocm.hip", "-o", "program", cwd=tmp_path, ROCM_PATH=tmp_path)
    assert done.returncode == 0, done.stderr
    done = cktile("run", "program", cwd=tmp_path)
    assert done.stdout == "passed heap\npassed grid\n", done.stdout + done.stderr
    assert done.stderr.endswith("no findings\n") and "version information" not in done.stderr


def test_a_loaded_code_object_on_hip_and_in_a_crosscheck():
    """Through hip-python, which finds no ROCm here."""
    done = cktile("run", SOURCES / "on_hip.py", built(SOURCES / "runtime.hip"))
    assert done.returncode == 0 and done.stderr.endswith("no findings\n"), done.stderr
    assert "EQUAL compiled:gfx942 and hip:0 agree in every bit" in done.stdout
    assert re.search(r"hip:0: cktile's software stand-in .*\[no AMD GPU\]", done.stdout)
