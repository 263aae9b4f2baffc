"""The host side of `ck.ops`: it checks the operands, picks tiles and binds a shipped kernel."""
