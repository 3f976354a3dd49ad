"""Reading the memory of other stores and tools."""
