"""Random Python kernels give what Python itself gives, thread by thread."""

import runpy

import numpy as np
import pytest

import cktile as ck
from tests.cktile_common.oracle.random_source import BLOCKS, arguments, random_source, run_as_python
from tests.support.seeds import seeds

# These kernels write only part of their outputs.
pytestmark = pytest.mark.filterwarnings("ignore:.*unwritten-output:cktile.CheckWarning")


# In 301, lanes that leave a loop early hold results that nothing else keeps alive.
@pytest.mark.parametrize("seed", [*seeds(30), 301])
def test_the_emulator_agrees_with_python(seed, tmp_path):
    source, (x, out, n) = random_source(seed), arguments(seed)
    expected = run_as_python(source, x, out, n)
    path = tmp_path / f"kernel_{seed}.py"
    path.write_text(source)
    runpy.run_path(str(path), {"ck": ck})["kernel"].launch(x, out, n, grid=BLOCKS)
    np.testing.assert_array_equal(out, expected, err_msg=source)
