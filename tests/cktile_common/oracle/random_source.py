"""Random kernels as Python text that also runs as plain Python, one thread at a time.

Every assignment is reduced modulo a small prime, so Python's integers never differ from int32.
"""

import random
import types

import numpy as np

BLOCK_SIZE = 80  # A full wave and a partial one.
BLOCKS = 2
NAMES = ("a", "b", "c")
COLUMNS = len(NAMES) + 3


class Function:
    """Writes the body of one kernel or helper."""

    def __init__(self, rng, helpers, returned):
        self.rng = rng
        self.helpers = helpers
        self.returned = returned
        """How many values it returns; none for the kernel."""
        self.readable = [*NAMES, "t", "n", "pair[0]", "pair[1]"]
        self.fresh = (f"v{i}" for i in range(10**6))
        self.lines = []

    def pick(self, *makers):
        return self.rng.choice(makers)()

    def atom(self):
        if self.rng.random() < 0.25:
            return str(self.rng.randint(-4, 9))
        return self.rng.choice(self.readable)

    def number(self, depth=2):
        """An integer expression below 2**31 in size."""
        if depth == 0:
            return self.atom()
        rng, inner = self.rng, lambda: self.number(depth - 1)
        return self.pick(
            self.atom,
            lambda: f"({inner()} {rng.choice('+-^&|')} {inner()})",
            lambda: f"({inner()} {rng.choice('+-')} {inner()})",
            lambda: f"({self.atom()} * {self.atom()})",
            lambda: f"({inner()} {rng.choice(('//', '%'))} {rng.choice((-5, -2, 2, 3, 8))})",
            lambda: f"({inner()} {rng.choice(('//', '%'))} ({self.atom()} | 1))",
            lambda: f"({inner()} {rng.choice(('<<', '>>'))} {rng.randint(0, 3)})",
            lambda: f"({inner()} if {self.condition(depth - 1)} else {inner()})",
            lambda: f"{rng.choice(('ck.min', 'ck.max'))}({inner()}, {inner()})",
            lambda: f"({rng.choice('-~')}{inner()})",
            lambda: f"({inner()} % 3 {rng.choice(('and', 'or'))} {inner()})",
            lambda: f"(lambda z: z + {self.atom()})({inner()})",
            lambda: self.call(1) or inner(),
        )

    def call(self, returned):
        """A helper call. Helpers count their calls, which shows a missed short circuit."""
        fitting = [name for name, count in self.helpers if count == returned]
        if fitting:
            return f"{self.rng.choice(fitting)}(out, t, n, {self.atom()}, {self.atom()})"
        return None

    def condition(self, depth=2):
        rng, inner = self.rng, lambda: self.condition(depth - 1)
        simple = (
            lambda: f"{self.number(depth)} % {rng.randint(2, 5)} {rng.choice(('==', '!='))} 0",
            lambda: f"{self.number(depth)} {rng.choice(('<', '<=', '>', '>='))} {self.atom()}",
            lambda: f"t % {rng.randint(2, 7)} < {rng.randint(1, 3)}",
            lambda: f"{self.atom()} < {self.number(depth)} <= {self.number(depth)} + 60",
            lambda: rng.choice(("flag", "flag", "t < 64", "n > 2", "True", "False", "a & 1")),
        )
        compound = (
            lambda: f"({inner()} and {inner()})",
            lambda: f"({inner()} or {inner()})",
            lambda: f"(not {inner()})",
        )
        return self.pick(*simple, *(compound if depth else ()))

    def small(self):
        return f"{self.number()} % 211 - 70"

    def result(self):
        return ", ".join(self.small() for _ in range(self.returned))

    def write(self, indent, text):
        self.lines.append("    " * indent + text)

    def assign(self, indent):
        x, y = self.rng.sample(NAMES, 2)
        text = self.pick(
            lambda: f"{x} = {self.small()}",
            lambda: f"{x} = {self.small()}",
            lambda: f"{x} = {self.rng.choice((y, '7', 'pair[1]'))}",
            lambda: f"{x} += {self.number()} % 7; {x} %= 211",
            lambda: f"{x}, {y} = {y}, {x}",
            lambda: f"{x}, {y} = {self.call(2) or 'pair'}",
            lambda: f"pair = (pair[1], {self.small()})",
            lambda: f"pair = ({x}, {y}) if {self.condition()} else pair",
            lambda: f"flag = not ({self.condition()})",
            lambda: f"out[t, 0] = (out[t, 0] * 3 + {self.number()}) % 10007",
        )
        self.write(indent, text)

    def block(self, indent, depth, in_loop, reading=()):
        outer = self.readable
        self.readable = [*outer, *reading]
        for _ in range(self.rng.randint(1, 3)):
            self.statement(indent, depth, in_loop)
        self.readable = outer

    def leave(self, indent, in_loop):
        exits = ["break", "continue"] * 2 * in_loop + [f"return {self.result()}".strip()]
        self.write(indent, self.rng.choice(exits))

    def branch(self, indent, depth, in_loop):
        heads = [f"if {self.condition()}:"]
        heads += [f"elif {self.condition()}:" for _ in range(self.rng.choice((0, 0, 1, 2)))]
        heads += ["else:"] * self.rng.randint(0, 1)
        born = next(self.fresh) if heads[-1] == "else:" else None
        for head in heads:
            self.write(indent, head)
            self.block(indent + 1, depth - 1, in_loop)
            if self.rng.random() < 0.2 and head != "else:":
                self.leave(indent + 1, in_loop)
            elif born:
                self.write(indent + 1, f"{born} = {self.small()}")
        if born:  # Set on every path that goes on, so it can be read afterwards.
            self.readable = [*self.readable, born]

    def loop(self, indent, depth, in_loop):
        rng, name = self.rng, next(self.fresh)
        kind = rng.choice(("range", "range", "static", "while", "forever"))
        if kind == "range":
            bounds = self.pick(
                lambda: f"{self.atom()} % 4",
                lambda: f"{self.atom()} % 3, {self.atom()} % 7, {rng.randint(1, 3)}",
                lambda: f"{self.atom()} % 5, -1, -2",
                lambda: f"t % 2, 5, {self.atom()} % 2 + 2",
            )
            self.write(indent, f"for {name} in range({bounds}):")
        elif kind == "static":
            self.write(indent, f"for {name} in ck.static_range({rng.randint(0, 2)}):")
        else:
            self.write(indent, f"{name} = 0")
            test = f"{name} < 3 and ({self.condition()})" if kind == "while" else "True"
            self.write(indent, f"while {test}:")
            self.write(indent + 1, f"{name} += 1")
            if kind == "forever":
                self.write(indent + 1, f"if {name} > {self.atom()} % 4:")
                self.write(indent + 2, "break")
        self.block(indent + 1, depth - 1, True, [name])
        if rng.random() < 0.15:
            self.write(indent, "else:")
            self.block(indent + 1, 0, in_loop)

    def statement(self, indent, depth, in_loop):
        chance = self.rng.random()
        if depth and chance < 0.3:
            self.branch(indent, depth, in_loop)
        elif depth and chance < 0.55:
            self.loop(indent, depth, in_loop)
        elif chance > (0.8 if in_loop else 0.93):
            self.write(indent, f"if {self.condition()}:")
            self.leave(indent + 1, in_loop)
        else:
            self.assign(indent)

    def body(self, depth, statements):
        self.write(1, "pair, flag = (1, b), a > 3")
        for _ in range(statements):
            self.statement(1, depth, False)
        return self.lines


def random_source(seed):
    rng = random.Random(seed)
    helpers, lines = [], []
    for index in range(rng.randint(0, 2)):
        helper = Function(rng, [*helpers] if rng.random() < 0.2 else [], rng.randint(1, 2))
        lines += ["@ck.device", f"def helper{index}(out, t, n, a, b):", "    c = 2"]
        lines += ["    out[t, 1] += 1", *helper.body(2, 2), f"    return {helper.result()}", ""]
        helpers.append((f"helper{index}", helper.returned))
    lines += [
        f"@ck.kernel(block_size={BLOCK_SIZE})",
        "def kernel(x: ck.Tensor, out: ck.Tensor, n: ck.int32):",
        f"    t = ck.get_block_id() * {BLOCK_SIZE} + ck.get_thread_id()",
        "    a, b, c = x[t], n, 0",
        *Function(rng, helpers, 0).body(3, 4),
        "    out[t, 2], out[t, 3], out[t, 4] = a, b, c",
        "    out[t, 5] = pair[0] - pair[1] + (1000 if flag else 0)",
    ]
    return "\n".join(lines) + "\n"


def arguments(seed):
    rng = np.random.default_rng(seed)
    threads = BLOCKS * BLOCK_SIZE
    x = rng.integers(-70, 140, threads, dtype=np.int32)
    return x, np.ones((threads, COLUMNS), np.int32), int(rng.integers(6))


def run_as_python(source, x, out, n):
    """What `out` becomes when the source runs thread by thread, with none of cktile."""
    plain = types.SimpleNamespace(
        kernel=lambda **options: lambda function: function,
        device=lambda function: function,
        static_range=range,
        min=min,
        max=max,
        Tensor=None,
        int32=None,
    )
    names = {"ck": plain}
    exec(source, names)
    out = out.astype(object)
    for block, thread in np.ndindex(BLOCKS, BLOCK_SIZE):
        plain.get_block_id, plain.get_thread_id = block.__int__, thread.__int__
        names["kernel"](x.tolist(), out, n)
    return out.astype(np.int32)
