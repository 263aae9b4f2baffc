"""Checks the decoder against llvm-objdump on every code object in the compiler's cache.

Run `python -m tests.isa.cached_objects` after the tests, to cover all that they built.
"""

from cktile_common.cache import Cache, cache_root
from cktile_common.code_object import read_code_object
from tests.isa.building import check_against_objdump


def main():
    objects = instructions = 0
    for path in sorted((cache_root() / "hip").iterdir()):
        elf = Cache("hip").get(path.name)
        if elf and elf.startswith(b"\x7fELF") and read_code_object(elf).kernels:
            objects, instructions = objects + 1, instructions + check_against_objdump(elf)
    print(f"{instructions} instructions of {objects} code objects read as in llvm-objdump")


if __name__ == "__main__":
    main()
