"""Turns a .tflite file into a `Graph`, or refuses it with the layer, the cause and the remedy.

`records.py` unpacks the file, `assembly.py` follows it from its input to its output, and
`operators.py` makes the layers of each operator that `step.py` presents to it.
"""
