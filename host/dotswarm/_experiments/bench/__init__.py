"""`dotswarm.sweep` and `dotswarm bench`: codes compared on fleets, on equal terms."""
