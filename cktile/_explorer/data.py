"""The facts that the page takes from the Python, so that each has one definition."""

from __future__ import annotations

from typing import Any

from cktile._explorer import presets
from cktile_common.display.pictures import colors
from cktile_common.hardware.lds_banks import bank_rule
from cktile_common.hardware.targets import DEFAULT_TARGET, MAX_BLOCK_SIZE, WAVE_SIZE, Target
from cktile_common.layout.cpp import (
    expressions as cpp_expressions,
    reader as cpp_reader,
    tokens as cpp_tokens,
)
from cktile_common.layout.encoding import TileDistributionEncoding


def page_data(start: TileDistributionEncoding | None) -> dict[str, Any]:
    stored: dict[tuple[Any, ...], int] = {}

    def store(encoding: TileDistributionEncoding) -> int:
        """The encoding's place in the page's one list of (six arguments, names)."""
        arguments = tuple(getattr(encoding, name) for name in cpp_reader.ARGUMENT_DEPTHS)
        return stored.setdefault((arguments, encoding.names or ()), len(stored))

    groups = [
        {
            "title": title,
            "presets": [{**each._asdict(), "encoding": store(each.encoding)} for each in group],
        }
        for title, group in presets.preset_groups().items()
    ]
    gemms = [
        {
            "key": key,
            "python": python,
            "instruction": gemm.instruction.name,
            "side": gemm.instruction.m,
            "issues": gemm.num_access,
            "encodings": [store(encoding) for encoding in presets.operand_encodings(gemm)],
        }
        for key, python, gemm in presets.warp_gemms()
    ]
    return {
        "start": store(start) if start else 0,
        "encodings": list(stored),
        "presets": groups,
        "warpGemms": gemms,
        "waveSize": WAVE_SIZE,
        "maxBlockSize": MAX_BLOCK_SIZE,
        "defaultTarget": DEFAULT_TARGET.name,
        "lds": {target.name: _bank_rules(target) for target in presets.GPUS},
        "colors": _colors(),
        "cpp": _cpp_rules(),
    }


def _bank_rules(target: Target) -> dict[str, Any]:
    rules = {
        f"{operation} {size}": bank_rule(target, size, operation == "write")
        for operation in ("read", "write")
        for size in (1, 2, 4, 8, 16)
    }
    return {
        key: {"banks": rule.banks, "phases": rule.phases, "isKnown": rule.confirmed}
        for key, rule in rules.items()
    }


def _colors() -> dict[str, Any]:
    ramp = colors.palette(colors.MAX_SHADES)
    return {
        "categories": colors.CATEGORIES,
        "ramp": ramp,
        "dark": [color for color in ramp if colors.ink_on(color) == colors.PAPER],
        "ink": colors.INK,
        "paper": colors.PAPER,
    }


def _cpp_rules() -> dict[str, Any]:
    return {
        "maxCharacters": cpp_tokens.MAX_CHARACTERS,
        "maxDepth": cpp_tokens.MAX_DEPTH,
        "maxExpansion": cpp_tokens.MAX_EXPANSION,
        "longestBracket": cpp_tokens.LONGEST_BRACKET,
        "cleanups": cpp_tokens.CLEANUPS,
        "commentMarks": cpp_tokens.COMMENT_MARKS,
        "beforeName": cpp_tokens.BEFORE_NAME,
        "maxSteps": cpp_expressions.MAX_STEPS,
        "typeSizes": cpp_expressions.TYPE_SIZES,
        "knownNames": cpp_expressions.KNOWN_NAMES,
        "lists": cpp_expressions.LISTS,
        "wrappers": cpp_expressions.WRAPPERS,
        "integer": cpp_expressions.INTEGER.pattern,
        "maxEncodings": cpp_reader.MAX_ENCODINGS,
        "argumentDepths": cpp_reader.ARGUMENT_DEPTHS,
    }
