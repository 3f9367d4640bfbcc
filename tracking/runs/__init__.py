"""Writes plain records as MLflow runs, and serves them."""
