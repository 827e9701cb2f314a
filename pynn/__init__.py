"""pynn: fast, gradient-checked neural networks for time series."""
