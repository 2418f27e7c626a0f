"""What Bayesian and Markov networks share: reading a table, and answering queries."""
