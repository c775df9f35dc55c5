"""Records of what passed between a master and its boards."""
