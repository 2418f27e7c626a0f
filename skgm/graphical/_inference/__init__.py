"""Exact and approximate inference on a factor graph."""
