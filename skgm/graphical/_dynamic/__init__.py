"""The dynamic Bayesian network: a template, compiled into a Markov chain."""
