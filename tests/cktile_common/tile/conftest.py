import pytest


@pytest.fixture(autouse=True)
def _on_both_emulators(also_compiled):
    """Every test in this folder also checks the compiled code."""
