"""Parts that every benchmark shares. They know nothing of any one workload."""
