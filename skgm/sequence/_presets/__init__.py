"""The named HMMs, which fix the parts."""
