"""Users' own int8 networks: reading .tflite files, and running them on the host and on a fleet."""
