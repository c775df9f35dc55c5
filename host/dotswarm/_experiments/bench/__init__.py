"""`dotswarm bench`: codes compared on one fleet, on equal terms."""
