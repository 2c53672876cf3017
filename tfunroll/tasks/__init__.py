"""One record for each task: its presets, what it trains on, its scoring and its signatures."""
