import pytest

from cktile_common.hardware.targets import TARGETS

COMPILABLE = [target for target in TARGETS.values() if target.compilable]
each_target = pytest.mark.parametrize("target", COMPILABLE, ids=str)


def targets_of(example):
    """An example that needs some GPU's instructions names them in `TARGETS`."""
    return getattr(example, "TARGETS", tuple(target.name for target in COMPILABLE))
