"""Corners of Python, where a kernel must give Python's answer or refuse."""

import argparse
import collections
import copy
import dataclasses
import importlib
import logging
import numbers
import random
import sys

import numpy as np
import pytest

import cktile as ck
from cktile_common.lang import contents
from tests.cktile_common.lang.running import assert_as_in_python, per_thread, refusal


@dataclasses.dataclass
class Point:
    x: int


def matches_a_bool(t):
    match t > 3:
        case True:
            return 1
        case False:
            return 2
    return 3


def matches_numbers(t):
    total = 0
    for i in range(t % 5):
        match (t + i) % 7:
            case 0 | 1 as low:
                total += 100 + low
            case 2 if t > 40:
                continue
            case 3:
                break
            case n if n > 4:
                total += n
            case _:
                total -= 1
    return total


def matches_a_class(t):
    match t / 2:
        case int():
            return 1
        case float():
            return 2


def takes_apart_what_is_known(t):
    match "add", True, Point(t):
        case "sub", _, Point(x=True):
            return -1
        case "add", True, Point(x=x):
            return x + 1


def asks_for_types(t):
    answers = [isinstance(t, int), isinstance(t, float), isinstance(t / 2, (str, float))]
    answers += [isinstance(t > 1, bool), isinstance(t, numbers.Integral), isinstance(t, bool)]
    answers += [type(t) is int, type(t / 2) in (int, bool), type(t > 1) is not bool]
    return sum(answer << bit for bit, answer in enumerate(answers))


def changes_an_object_with_one_name(t):
    p, xs = Point(1), [1, 2]
    if t % 2:
        p, xs = Point(3), [3, 4]
    p.x += 10
    xs[0] = 7
    return p.x * 100 + xs[0] * 10 + xs[1]


def changes_swapped_lists(t):
    a, b = [1], [2]
    if t % 2:
        a, b = b, a
    for _ in range(t % 3):
        a, b = b, a
    a[0] += 5
    return a[0] * 10 + b[0]


def changes_a_copy_of_a_choice(t):
    a, b = [1], [3]
    chosen = copy.copy(a if t % 2 else b)
    chosen[0] += 4
    return chosen[0] * 100 + a[0] * 10 + b[0]


def logs_and_draws_outside_regions(t):
    log, total = logging.getLogger("kernel"), random.Random(0).randrange(100)
    total += int(np.random.default_rng(0).integers(9))
    _idle = np.random.default_rng(1), np.random.rand
    for _ in range(t % 3):
        log.warning("traced")
        total += pow(3, 4, 5)
    return total


@pytest.mark.parametrize(
    "function",
    [
        *(matches_a_bool, matches_numbers, matches_a_class, takes_apart_what_is_known),
        *(asks_for_types, changes_an_object_with_one_name, changes_swapped_lists),
        *(changes_a_copy_of_a_choice, logs_and_draws_outside_regions),
    ],
)
def test_pythons_answer(function):
    assert_as_in_python(function)


def matches_a_part(t):
    match 1, t > 3:
        case (1, True) | (2, _):  # here
            return 1
    return 0


def matches_the_class_of_a_part(t):
    match Point(t):
        case Point(x=int(x)):  # here
            return x
    return 0


def changes_a_rebound_alias(t):
    p = q = Point(1)
    if t % 2:
        p = Point(3)
    p.x = 9  # here
    return q.x


def changes_one_of_two_rebound_aliases(t):
    p = q = Point(1)
    if t % 2:
        p = q = Point(3)
    p.x = 9  # here
    return q.x


def changes_a_choice(t):
    a, b = [1], [3]
    chosen = a if t % 2 else b
    chosen[0] = 7  # here
    return a[0]


def changes_a_nameless_choice(t):
    a, b = {"n": 1}, {"n": 3}
    (a if t % 2 else b).update(n=7)  # here
    return a["n"]


def changes_what_was_chosen_from(t):
    a, b = [[1]], [[3]]
    chosen = a if t % 2 else b
    if t % 3:
        chosen = [[5]]
    a[0][0] = 7  # here
    return chosen[0][0]


def changes_what_a_loop_took(t):
    p, q = Point(1), Point(2)
    for _ in range(t % 2):
        p = q
    p.x = 9  # here
    return q.x


def changes_what_a_helper_chose(t):
    def choose(a, b):
        if t % 2:
            return a
        return b

    points = Point(1), Point(2)
    choose(*points).x = 9  # here
    return points[0].x


def asks_which_was_chosen(t):
    a, b = [1], [3]
    return (a if t % 2 else b) is a  # here


def takes_a_modular_power(t):
    return pow(t, 3, 7)  # here


def takes_a_modular_power_of_two(t):
    return pow(2, t, mod=7)  # here


@pytest.mark.parametrize(
    "function",
    [
        *(matches_a_part, matches_the_class_of_a_part, changes_a_rebound_alias, changes_a_choice),
        *(changes_one_of_two_rebound_aliases, changes_a_nameless_choice, changes_what_a_loop_took),
        *(changes_what_was_chosen_from, changes_what_a_helper_chose, asks_which_was_chosen),
        *(takes_a_modular_power, takes_a_modular_power_of_two),
    ],
)
def test_a_refusal_at_the_line(function):
    assert refusal(function).locations[0].text.endswith("# here")


STATE = 0
THIS_MODULE = sys.modules[__name__]
CHANGES = {
    "Random": lambda r=random.Random(0): r.randrange(9),  # noqa: B008
    "random": lambda: random.random(),
    "Generator": lambda r=np.random.default_rng(0): r.integers(9),  # noqa: B008
    "np.random": lambda: np.random.rand(),
    "Namespace": lambda n=argparse.Namespace(): setattr(n, "x", object()),  # noqa: B008
    "UserList": lambda xs=collections.UserList(): xs.append(1),
    "module": lambda: setattr(THIS_MODULE, "STATE", THIS_MODULE.STATE + 1),
}


def _in_a_loop(change):
    def body(t):
        for _ in range(t % 4):
            change()
        return 0

    return body


@pytest.mark.parametrize("name", CHANGES)
def test_host_state_may_not_change_in_a_loop(name):
    assert "is changed inside this run-time loop" in refusal(_in_a_loop(CHANGES[name])).message


def test_nor_may_torchs():
    torch = pytest.importorskip("torch")
    count = torch.zeros(1)
    for change in (lambda: torch.rand(1), lambda: count.add_(1)):
        assert "is changed" in refusal(_in_a_loop(change)).message


INSTALLED = {
    "plain_state": "class State:\n    n = 0\n",
    "shipped_kernels": """
import cktile as ck

class State:
    _n = 0

@ck.device
def count(t):
    s = State()
    for _ in range(t):
        s._n += 1
    return s._n
""",
}


def test_installed_packages_are_guarded_too(tmp_path, monkeypatch):
    for name, source in INSTALLED.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(contents, "_INSTALLED", (*contents._INSTALLED, str(tmp_path)))
    plain, shipped = map(importlib.import_module, INSTALLED)

    def with_anothers_class(t):
        s = plain.State()
        for _ in range(t):
            s.n += 1
        return s.n

    for function in (with_anothers_class, lambda t: shipped.count(t)):
        with pytest.raises(ck.KernelError, match="`s` is changed"):
            per_thread(function)
