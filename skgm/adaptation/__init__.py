"""Fitting a trained model to a new speaker, writer or sensor."""
