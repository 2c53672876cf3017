"""One pipeline and one loop, for learning from clean or from noisy images."""
