"""`ck.ops.fmha_fwd`."""
