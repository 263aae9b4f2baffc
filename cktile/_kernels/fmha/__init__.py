"""Flash attention, forward. Start reading at `kernel.py`."""
