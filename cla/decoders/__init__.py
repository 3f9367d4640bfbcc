"""Decoders, which convert cells to forecasts. Each runs after the step loop, on its `Readout`."""
