"""The Keras LSTM that the CLA is compared with."""
