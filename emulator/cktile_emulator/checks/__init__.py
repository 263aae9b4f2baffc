"""What the machine checks while it runs, and the findings that it makes of that."""
