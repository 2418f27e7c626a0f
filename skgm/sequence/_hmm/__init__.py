"""The HMM of any parts: its columns, its start and the estimator."""
