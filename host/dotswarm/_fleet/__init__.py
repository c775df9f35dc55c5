"""`connect` and `Fleet`, through which users reach every feature."""
