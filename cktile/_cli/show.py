"""`cktile show`: draw an encoding."""

from __future__ import annotations

import codecs
import math
import os
import re
import sys
from pathlib import Path

import click

from cktile._cli._files import replacing
from cktile._cli._python_encoding import read_python_encoding
from cktile._cli._report import Report, json_option
from cktile_common.base.errors import InputError
from cktile_common.display.pictures.grid import check_size
from cktile_common.layout.cpp.reader import ARGUMENT_DEPTHS, read_encoding
from cktile_common.layout.cpp.tokens import MAX_CHARACTERS
from cktile_common.layout.distribution import Owner, TileDistribution
from cktile_common.layout.encoding import TileDistributionEncoding

_MOST_BYTES = 4 * MAX_CHARACTERS + 8
"""More than the reader accepts, in any text encoding."""

define_option = click.option(
    "-D",
    "--define",
    "defines",
    multiple=True,
    metavar="NAME=VALUE",
    help="The value of a named constant. May be repeated.",
)


def _decode(data: bytes) -> str:
    """PowerShell saves a compiler's output as UTF-16. Other strays can only be in comments."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8", errors="replace")


def load_encoding(argument: str, defines: tuple[str, ...]) -> TileDistributionEncoding:
    """From C++ or Python text, a file that holds some, or standard input if `argument` is `-`."""
    constants = {}
    for define in defines:
        name, _, value = define.rpartition("=")
        if not (name and value.strip().removeprefix("-").isdecimal() and len(value) < 20):
            raise InputError(f"-D takes NAME=INTEGER, such as -D M0=4, not {define!r}")
        constants[name] = int(value)
    if argument == "-":
        text = _decode(sys.stdin.buffer.read(_MOST_BYTES))
    elif os.path.exists(argument):
        with open(argument, "rb") as file:
            text = _decode(file.read(_MOST_BYTES))
    elif any(mark in argument for mark in ("<", "&lt;", "tile_distribution_encoding")):
        text = argument
    else:
        raise InputError(
            f"{argument[:80]!r} is neither a file nor a tile_distribution_encoding<...>"
        )
    is_cpp = re.search(r"tile_distribution_encoding\s*(<|&lt;)", text)
    if not is_cpp and (found := read_python_encoding(text, constants)):
        return found
    return read_encoding(text, constants, how_to_give="-D '{name}=4'")


def check_is_not_input(output: str | None, encoding: str | None) -> None:
    paths = [path for path in (output, encoding) if path and os.path.isfile(path)]
    if len(paths) == 2 and os.path.samefile(*paths):
        raise InputError(f"{output} holds the encoding, which would be lost. Choose another name")


def page_for(encoding: TileDistributionEncoding | None) -> str:
    from cktile._explorer import build_page  # Its presets load the whole language.

    if encoding is not None:
        lengths = TileDistribution(encoding).get_lengths()
        copies = math.prod(encoding.rs_lengths)
        check_size((*lengths, copies) if copies > 1 else lengths, "this tile")
    return build_page(encoding)


@click.command("show")
@click.argument("encoding")
@click.option("-o", "--output", metavar="FILE", help="Write .html (the explorer), .svg or .txt.")
@define_option
@click.option("--color", type=click.Choice(Owner._fields), help="What the colours show.")
@click.option("--label", type=click.Choice(Owner._fields), help="What the numbers show.")
@click.option("--warp", type=int, help="Show only this warp.")
@click.option("--lane", type=int, help="Show only this lane.")
@json_option
@click.pass_obj
def command(
    report: Report,
    encoding: str,
    output: str | None,
    defines: tuple[str, ...],
    **options: str | int | None,
) -> int:
    """Draw a tile distribution: who holds which element.

    ENCODING is C++, Python or a compiler's message: the text itself, a file, or - for standard
    input.
    """
    suffix = Path(output).suffix.lower() if output else ""
    if output is not None and suffix not in (".html", ".htm", ".svg", ".txt"):
        raise InputError(f"cannot tell the format of {output}: end it in .html, .svg or .txt")
    check_is_not_input(output, encoding)
    found = load_encoding(encoding, defines)
    if output is None:
        report.say(repr(found.show(**options)))
    else:
        if suffix == ".svg":
            content = found.show(**options).to_svg()
        elif suffix == ".txt":
            content = found.show(**options).to_text()
        elif any(value is not None for value in options.values()):
            raise InputError("--color, --label, --warp and --lane are for pictures, not the page")
        else:
            content = page_for(found)
        with replacing(output) as file:
            file.write(f"{content}\n".encode())
        report.say(f"Wrote {output}")
    arguments = {name: getattr(found, name) for name in ARGUMENT_DEPTHS}
    return report.finish(encoding=arguments, lengths=found.x_lengths, output=output)
