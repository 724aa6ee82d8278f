"""Simulated systems, for the demo, the tests and the benchmarks. Never a measure of accuracy."""
