"""Turns the IR into HIP C++."""
