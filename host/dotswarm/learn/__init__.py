"""Learning on the fleet."""
