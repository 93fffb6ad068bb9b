"""The scheduler on a real API server: what it watches, what it writes and when it may."""
