"""Sampling the boards' sensors, and keeping what they give."""
