"""What this computer remembers between runs: flashed boards, keys and downloads."""
