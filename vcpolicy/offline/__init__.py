"""Scheduling from files: snapshots, what-if workloads, test cases and plans as text."""
