"""Getting the firmware ready for a board."""
