"""Every numba function: arrays in, arrays out.

A table has shape (n_states, n_frames), so that loops over frames vectorise. A kernel
and its helpers share a file, because numba's cache misses changes in other files.
"""
