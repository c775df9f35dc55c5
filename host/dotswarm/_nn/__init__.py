"""Neural networks as arithmetic on the host, without a fleet."""
