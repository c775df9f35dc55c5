"""`dotswarm serve`: a fleet and a model that run for months, with a web page and metrics."""
