"""From the k-space of one slice to its image and error."""
