"""The rv32:// fleet: boards that run the compiled firmware on a 32-bit RISC-V MicroPython."""
