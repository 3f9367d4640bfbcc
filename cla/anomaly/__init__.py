"""The anomaly detector's signals, and their conversion to scores and alarms."""
