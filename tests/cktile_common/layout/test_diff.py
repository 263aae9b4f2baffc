import itertools

import pytest

from cktile_common.base.errors import KernelError
from cktile_common.layout.diff import diff
from cktile_common.layout.distribution import TileDistribution
from cktile_common.layout.encoding import TileDistributionEncoding


def layout(p, y, r=None):
    x = [{"M0": 2, "M1": 4, "M2": 8}, {"N0": 8, "N1": 8}]
    return TileDistribution(TileDistributionEncoding.from_names(r=r, x=x, p=p, y=y))


COPY = layout(["M1", "M2 N0"], "M0 N1")
EVERY_WARP = layout(["R", "M2 N0"], "M0 M1 N1", r={"R": 4})
ONE_P = layout(["M2 N0"], "M0 M1 N1")
CASES = {
    "nothing": layout(["M1 R", "M2 N0"], "M0 N1", r={"R": 1}),
    "registers": layout(["M1", "M2 N0"], "N1 M0"),
    "lanes": layout(["M1", "N0 M2"], "M0 N1"),
    "lds": layout(["M0", "M2 N0"], "M1 N1"),
}


@pytest.mark.parametrize("cost", CASES)
def test_cost(cost):
    assert diff(COPY, CASES[cost].encoding).cost == cost


def test_names_the_cure_and_an_element():
    assert str(diff(COPY, CASES["registers"])) == (
        "same lanes, other register order: shuffle_tile. Element [32, 0] is in "
        "warp 0, lane 0, register 8 and must go to warp 0, lane 0, register 1"
    )


def test_replicas_make_one_direction_cheap():
    assert diff(EVERY_WARP, COPY).cost == diff(ONE_P, COPY).cost == "registers"
    assert diff(COPY, EVERY_WARP).cost == diff(COPY, ONE_P).cost == "lds"
    assert diff(ONE_P, EVERY_WARP).cost == "nothing"


def test_the_example_really_moves():
    for a, b in itertools.permutations([*CASES.values(), EVERY_WARP], 2):
        index, start, end = diff(a, b).example
        assert tuple(a.coordinates()[start]) == tuple(b.coordinates()[end]) == index
        assert start != end


def test_other_shapes_and_other_things():
    assert "(64, 64) and (64,)" in str(diff(COPY, COPY.reduce(1)))
    with pytest.raises(KernelError, match="expected a distribution"):
        diff(COPY, 3)
