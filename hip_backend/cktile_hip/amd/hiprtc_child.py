"""Compiles with hiprtc. Run as a script: SOURCE OBJECT [FLAG ...]."""

import sys
from pathlib import Path
from typing import Any


def _checked(result: tuple[Any, ...]) -> Any:
    if int(result[0]):
        sys.exit(f"hiprtc failed: {result[0]!r}")
    return result[-1]


def main(source_path: str, object_path: str, *flags: str) -> None:
    from hip import hiprtc

    source = Path(source_path).read_bytes()
    program = _checked(hiprtc.hiprtcCreateProgram(source, source_path.encode(), 0, [], []))
    (status,) = hiprtc.hiprtcCompileProgram(program, len(flags), [f.encode() for f in flags])
    if int(status):
        log = bytearray(_checked(hiprtc.hiprtcGetProgramLogSize(program)) + 1)
        hiprtc.hiprtcGetProgramLog(program, log)
        sys.exit(log.rstrip(b"\0").decode(errors="replace") or repr(status))
    image = bytearray(_checked(hiprtc.hiprtcGetCodeSize(program)))
    _checked(hiprtc.hiprtcGetCode(program, image))
    Path(object_path).write_bytes(image)


if __name__ == "__main__":
    main(*sys.argv[1:])
