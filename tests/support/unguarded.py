"""Gives clang's own miscompiles back, for tests that need a compiler to be wrong."""

import re

from cktile_hip.amd import compilers
from cktile_hip.codegen.emitter import emit_hip


def drop_guards(monkeypatch):
    def source(kernel):
        text = emit_hip(kernel, line_directives=True).replace("guarded::name", "scalar::name")
        return re.sub(r"#define CK_TARGET .*", "#define CK_TARGET nothrow", text)

    monkeypatch.setattr(compilers, "_source", source)
