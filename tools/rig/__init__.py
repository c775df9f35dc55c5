"""A test bench without hardware: boards on USB, as `flash` and the serial link meet them."""
