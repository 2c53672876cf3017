"""Measurements behind the figures in docs/benchmarks.md. Run them on an idle machine."""
