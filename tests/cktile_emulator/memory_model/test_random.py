"""A few of the random programs. `make test-ordering` runs thousands."""

from tests.cktile_emulator.memory_model import sweep
from tests.support.seeds import seeds


def assert_agreement(results):
    for outcome, evidence in results:
        assert outcome in sweep.AGREED, "\n".join(map(str, evidence))
    assert {outcome for outcome, _ in results} == set(sweep.AGREED)


def test_python_agrees_with_the_vector_clocks():
    assert_agreement([sweep.in_python(seed) for seed in seeds(60)])


def test_clangs_code_agrees_with_the_vector_clocks():
    assert_agreement(list(sweep.in_hip(list(seeds(20)), "gfx942")))
