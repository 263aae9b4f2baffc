"""`ck.ops.naive_attention`."""
