"""Sampling the boards' sensors: to record them, and to predict from them."""
