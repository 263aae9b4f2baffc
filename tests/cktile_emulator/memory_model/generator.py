"""Random programs with fences and flags.

Waves take turns at a few cells, and hand each over correctly in one of many ways. Then some steps
are spoiled, which may or may not leave a race. The list's own order is one in which every wait is
met, so no program can hang.
"""

import random

from tests.cktile_emulator.memory_model.steps import CELLS, PLAIN, SIGNALS, UPDATES, WAVES, Step

SCOPES = ("block", "device", "system")
ORDERS = {
    "await": ("relaxed", "acquire"),
    "store": ("relaxed", "release"),
    "fence": ("acquire", "release", "acq_rel"),
    **dict.fromkeys(UPDATES, ("relaxed", "acquire", "release", "acq_rel")),
}


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.waves = range(WAVES * self.random.randint(1, 4))
        self.steps = []
        self.flags = 0

    def chance(self, probability):
        return self.random.random() < probability

    def peers(self, wave):
        return [other for other in self.waves if other // WAVES == wave // WAVES]

    def scope_for(self, waves):
        is_local = len({wave // WAVES for wave in waves}) == 1
        return self.random.choice(("block", *SCOPES) if is_local else SCOPES[1:])

    def add(self, wave, action, **fields):
        self.steps.append(Step(wave, action, **fields))

    def order_with(self, half, action):
        return self.random.choice([order for order in ORDERS[action] if order in (half, "acq_rel")])

    def release(self, wave, action, reach, **flag):
        """Signals by an ordered atomic, or after a fence. Another wave of the block may do it."""
        scope, way = self.scope_for(reach), self.random.randrange(4)
        if way in (1, 2):
            self.add(wave, "fence", order=self.order_with("release", "fence"), scope=scope)
        if way in (2, 3):
            self.add(wave, "barrier")
            wave = self.random.choice(self.peers(wave))
        order = "relaxed" if way in (1, 2) else self.order_with("release", action)
        self.add(wave, action, order=order, scope=self.scope_for(reach), **flag)

    def acquire(self, wave, reach, **flag):
        scope, way = self.scope_for(reach), self.random.randrange(4)
        watcher = self.random.choice(self.peers(wave)) if way in (2, 3) else wave
        order = "relaxed" if way in (1, 2) else "acquire"
        self.add(watcher, "await", order=order, scope=self.scope_for(reach), **flag)
        if way in (2, 3):
            self.add(wave, "barrier")
        if way in (1, 2):
            self.add(wave, "fence", order=self.order_with("acquire", "fence"), scope=scope)

    def hand_over(self, givers, taker):
        """Makes all that the givers have done happen before what the taker does next."""
        givers = sorted(givers - {taker})
        if not givers:
            return
        is_local = set(givers) <= set(self.peers(taker))
        if is_local and self.chance(0.15):
            self.add(taker, "barrier")
        elif self.chance(0.25):
            between = self.random.choice(self.waves)
            self.hand_over(set(givers), between)
            self.hand_over({between}, taker)
        else:
            self.signal(givers, taker, "lds_flags" if is_local and self.chance(0.4) else "flags")

    def signal(self, givers, taker, memory):
        flag, count = {"memory": memory, "cell": self.flags}, len(givers)
        self.flags += 1
        passer = self.random.choice(self.waves if memory == "flags" else self.peers(taker))
        is_passed_on = self.chance(0.25)
        reach = [*givers, taker, *[passer] * is_passed_on]
        for giver in givers:
            action = "add" if count > 1 else self.random.choice(SIGNALS)
            self.release(giver, action, reach, value=1, **flag)
        if is_passed_on:  # A relaxed update keeps a release alive, and a store ends it.
            scope, action = self.scope_for(reach), self.random.choice(SIGNALS)
            self.add(passer, "await", value=count, scope=scope, **flag)
            count += 1
            self.add(passer, action, value=count, scope=scope, **flag)
        self.acquire(taker, reach, value=count, **flag)

    def take_turns(self, memory, cell):
        """Yields after each turn: a write by one wave, or reads by several."""
        waves = self.waves if memory == "data" else self.peers(self.random.choice(self.waves))
        writer, readers = set(), set()
        while True:
            wave = self.random.choice(waves)
            action = "read" if writer and self.chance(0.6) else "write"
            self.hand_over(readers if action == "write" and readers else writer, wave)
            self.add(wave, action, memory=memory, cell=cell)
            writer, readers = ({wave}, set()) if action == "write" else (writer, {*readers, wave})
            yield

    def spoil(self):
        number = self.random.randrange(len(self.steps))
        step = self.steps.pop(number)
        if step.action in (*PLAIN, "fence") and self.chance(0.4):
            number = max(number + self.random.choice((-4, -3, -2, -1, 1, 2, 3, 4)), 0)
        elif step.action in ("fence", "barrier") and (step.action == "barrier" or self.chance(0.3)):
            return
        elif step.action in PLAIN:
            step = step._replace(wave=self.random.choice(self.peers(step.wave)))
        elif self.chance(0.4):
            step = step._replace(scope="block")
        else:
            step = step._replace(order=self.random.choice(ORDERS[step.action]))
        self.steps.insert(number, step)


def random_steps(seed):
    writer = _Writer(seed)
    memories = writer.random.choices(("data", "lds"), (3, 1), k=writer.random.randint(1, 2))
    cells = [writer.take_turns(memory, cell) for cell, memory in enumerate(memories)]
    for _ in range(writer.random.randint(3, 6)):
        next(writer.random.choice(cells))
    for _ in range(writer.random.choice((0, 1, 1, 2, 3))):
        writer.spoil()
    return writer.steps if writer.flags <= CELLS else random_steps(f"{seed} again")
