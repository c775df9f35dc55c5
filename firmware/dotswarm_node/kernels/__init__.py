"""The firmware's inner loops, in several versions behind one interface.

The `portable` modules are plain Python, and define the results. The `viper` modules and
`machine_code` are faster, and must give the same bits. `selftest` chooses among them at boot.
"""
