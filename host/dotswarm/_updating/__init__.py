"""Sends new firmware, or a sensor's driver, to boards over their link."""
