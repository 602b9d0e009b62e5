"""Tests of the benchmark's own code. scripts/test runs them."""
