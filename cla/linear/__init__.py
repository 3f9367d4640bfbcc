"""An online linear forecaster over lags, seasons and input columns."""
