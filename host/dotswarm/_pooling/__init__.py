"""Max pooling: each feature's maximum across the boards, found by contention."""
