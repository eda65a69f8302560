"""The support agent and the shop behind `safepoint demo`."""
