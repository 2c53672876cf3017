"""Training the networks for volumes."""
