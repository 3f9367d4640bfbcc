"""Converts plain records to MLflow runs and reports, independently of Ray and Optuna."""
