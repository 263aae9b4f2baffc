"""The handlers that decoded code needs beyond the machine's own."""
