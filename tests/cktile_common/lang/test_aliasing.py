"""When two names share a tile or a window, and when one holds a copy."""

import copy

import pytest

import cktile as ck
from tests.cktile_common.lang.running import THREADS, per_thread, refusal

LANES = ck.make_static_tile_distribution(
    ck.tile_distribution_encoding.from_names(x=[dict(L=64, V=2)], p=["L"], y="V")
)


def window_at(origin):
    view = ck.make_naive_tensor_view_packed(ck.shared(ck.int32, 128), (128,))
    return ck.make_tile_window(view, (128,), (origin,))


def origin(window):
    return window.get_window_origin()[0]


def test_rebinding_a_tile_in_a_loop_copies_at_once():
    def body(t):
        old, new = ck.full(LANES, -1), ck.full(LANES, 0)
        for _ in range(t):
            old = new
            new += 1
        return old.thread_buffer[0] * 1000 + new.thread_buffer[0]

    assert per_thread(body).tolist() == [(t - 1) * 1000 + t for t in range(THREADS)]


def test_rebinding_a_window_in_a_branch_copies_at_once():
    def body(t):
        here, mark, n = window_at(1), window_at(2), 0
        if t % 2:
            mark, n = here, 1
            here.move((10,))
        return n * 10000 + origin(mark) * 100 + origin(here)

    assert per_thread(body).tolist() == [10111 if t % 2 else 201 for t in range(THREADS)]


def test_a_name_that_keeps_its_object_keeps_its_aliases():
    def add(tile, x):
        tile += x
        return tile

    def body(t):
        def walk(acc, window, restarts=False):
            for _ in range(t % 5):
                if restarts:
                    window = window_at(0)
                for j in range(3):
                    if j == t % 4:
                        break
                    acc = add(acc, total.thread_buffer[0] + 1)
                window.move((2,))

        total, cursor = ck.full(LANES, 0), window_at(1)
        walk(total, cursor)
        return total.thread_buffer[0] * 100 + origin(cursor)

    expected = [(2 ** (t % 5 * (t % 4)) - 1) * 100 + 1 + t % 5 * 2 for t in range(THREADS)]
    assert per_thread(body).tolist() == expected


def test_a_helper_that_always_returns_its_argument_returns_no_copy():
    def body(t):
        def bumped(tile):
            if t % 2:
                return tile
            tile += 1
            return tile

        tile = ck.full(LANES, 0)
        same = bumped(tile)
        same += 10
        return tile.thread_buffer[0]

    assert per_thread(body).tolist() == [11 - t % 2 for t in range(THREADS)]


def test_other_assignments_alias():
    def body(t):
        a, b = ck.full(LANES, 0), ck.full(LANES, 0)
        if True:
            b = a
        b += 1
        for _ in range(t):
            fresh = a
            fresh += 1
        return a.thread_buffer[0]

    assert per_thread(body).tolist() == [t + 1 for t in range(THREADS)]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_the_copy_module_copies(duplicate):
    def body(t):
        window, count = window_at(t), ck.var(t)
        place = ck.make_tensor_coordinate(ck.make_naive_tensor_descriptor_packed((128,)), (t,))
        other_window, other_count, other_place = map(duplicate, (window, count, place))
        window.move((1,))
        place.move((1,))
        count += 1
        return origin(other_window) + other_count + other_place.get_offset()

    assert per_thread(body).tolist() == [3 * t for t in range(THREADS)]


def test_coordinates_are_carried():
    def body(t):
        desc = ck.make_naive_tensor_descriptor_packed((128, 4))
        place = ck.make_tensor_coordinate(desc, (0, 0))
        for i in range(t):
            place = ck.make_tensor_coordinate(desc, (i, 0))
            place.move((1, 1))
        return place.get_offset()

    assert per_thread(body).tolist() == [t and 4 * t + 1 for t in range(THREADS)]


def test_moving_a_nameless_choice_of_windows_is_refused():
    def body(t):
        a, b = window_at(0), window_at(0)
        ck.move_tile_window(a if t % 2 else b, (1,))
        return origin(a)

    assert "neither a nor b would change" in refusal(body).message


def test_a_choice_of_windows_can_be_read():
    def body(t):
        a, b = window_at(1), window_at(2)
        return origin(a if t % 2 else b)

    assert per_thread(body).tolist() == [2 - t % 2 for t in range(THREADS)]
