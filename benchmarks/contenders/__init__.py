"""One module for each system that is compared. Each runs in a process of its own, after its `connect`."""
