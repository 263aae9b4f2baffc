"""A reader should not need Python's table of precedence."""

import ast

import pytest

from tests.support.paths import PACKAGE_FOLDERS, ROOT

BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)
SHIFTS = (ast.LShift, ast.RShift)


def operands_that_need_brackets(node):
    if isinstance(node, ast.BinOp) and isinstance(node.op, BITWISE + SHIFTS):
        for operand in (node.left, node.right):
            if isinstance(operand, ast.BinOp) and not isinstance(operand.op, ast.Pow):
                if isinstance(node.op, SHIFTS) or type(operand.op) is not type(node.op):
                    yield operand
    elif isinstance(node, ast.Compare):
        for operand in (node.left, *node.comparators):
            if isinstance(operand, ast.BinOp) and isinstance(operand.op, BITWISE + SHIFTS):
                yield operand


def unbracketed(source):
    """The operands of shifts and bit operations that only precedence holds together."""
    lines = source.encode().splitlines(keepends=True)
    for node in ast.walk(ast.parse(source)):
        for operand in operands_that_need_brackets(node):
            before = b"".join(lines[: operand.lineno - 1])
            before += lines[operand.lineno - 1][: operand.col_offset]
            after = b"".join(lines[operand.end_lineno - 1 :])[operand.end_col_offset :]
            if not (before.rstrip().endswith(b"(") and after.lstrip().startswith(b")")):
                yield operand


@pytest.mark.parametrize(
    ("source", "count"),
    [("a + 1 << 6 | b", 2), ("((a + 1) << 6) | b", 0), ("f(a & 1 != 0)", 1), ("a | b | c", 0)],
)
def test_the_rule(source, count):
    assert len(list(unbracketed(source))) == count


@pytest.mark.parametrize("folder", PACKAGE_FOLDERS, ids=lambda folder: folder.name)
def test_shifts_and_masks_are_bracketed(folder):
    found = [
        f"{path.relative_to(ROOT)}:{operand.lineno}: {ast.unparse(operand)}"
        for path in folder.rglob("*.py")
        for operand in unbracketed(path.read_text(encoding="utf-8"))
    ]
    assert found == []
