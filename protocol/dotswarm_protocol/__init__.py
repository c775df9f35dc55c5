"""What boards and host must agree on. These files run on both; docs/protocol.md describes them."""
