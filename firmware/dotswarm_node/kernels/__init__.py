"""The hot loops, in several versions behind one interface."""
