"""What a device keeps: memory and its addresses, modules and streams."""
