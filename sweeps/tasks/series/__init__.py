"""What the forecasting and detection tasks share: their spec keys, datasets and defaults."""
