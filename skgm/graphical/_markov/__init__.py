"""The Markov network and its training."""
