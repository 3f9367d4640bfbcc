"""The forecasting task: a model predicts each series online, and its errors are scored."""
