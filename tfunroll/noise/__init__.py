"""The noise model: a variance that depends on brightness, times a spectrum for each channel."""
