"""The seeds of the property tests. `CKTILE_SEEDS=1000:3000` picks others."""

import os


def seeds(count):
    return range(*map(int, os.environ.get("CKTILE_SEEDS", str(count)).split(":")))
