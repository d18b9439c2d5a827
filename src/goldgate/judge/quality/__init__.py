"""Measuring the judge: calibrate, probe, audit and review."""
