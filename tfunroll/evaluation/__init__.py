"""Scores against ground truth, and figures."""
