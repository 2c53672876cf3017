"""The experiments of Mardani et al. and of Kouni, on any data."""
