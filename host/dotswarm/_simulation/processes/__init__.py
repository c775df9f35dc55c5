"""Real MicroPython and Mosquitto as child processes."""
