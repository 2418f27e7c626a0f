"""Models whose state is that of several chains."""
