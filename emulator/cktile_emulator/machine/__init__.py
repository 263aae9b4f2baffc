"""The wave machine: bytecode, its handlers, memory, counters and the scheduler."""
