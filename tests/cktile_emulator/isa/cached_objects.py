"""Checks the decoder against llvm-objdump on every code object in the compiler's cache.

Run `python -m tests.cktile_emulator.isa.cached_objects` after the tests,
to cover all that they built.
"""

import sys

from cktile_common.base.cache import Cache, cache_root
from cktile_common.base.errors import InputError
from cktile_common.code_object import read_code_object
from tests.cktile_emulator.isa.building import check_against_objdump


def main():
    objects = instructions = failures = 0
    for path in sorted((cache_root() / "hip").iterdir()):
        elf = Cache("hip").get(path.name)
        if not (elf and elf.startswith(b"\x7fELF") and read_code_object(elf).kernels):
            continue
        try:
            objects, instructions = objects + 1, instructions + check_against_objdump(elf)
        except (AssertionError, InputError) as error:
            failures += 1
            print(f"{path}: {error}", flush=True)
    print(f"{objects} code objects, of {instructions} instructions, agree; {failures} do not")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
