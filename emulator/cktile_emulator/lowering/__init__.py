"""From the IR to the wave machine's bytecode."""
