"""Arrays in, results out: types, stacks and tiles."""
