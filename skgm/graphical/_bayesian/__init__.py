"""The Bayesian network: its model, its training and the search for its graph."""
