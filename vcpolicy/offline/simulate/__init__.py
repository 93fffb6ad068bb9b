"""Policies over time: a workload replayed on the store and the engine, with a simulated clock."""
