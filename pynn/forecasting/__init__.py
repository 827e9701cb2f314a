"""A trained network with its data recipe: forecasts for a file, or for one new bar at a time."""

from pynn.forecasting.fitting import train
from pynn.forecasting.forecaster import Forecaster
from pynn.forecasting.live import Live

__all__ = ["Forecaster", "Live", "train"]
