"""Errors, the wording of messages, and checks on arguments. It imports no other package."""
