"""Where a kernel's cycles go: record a few blocks, then replay them on a model of one CU."""
