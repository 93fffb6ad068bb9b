"""A plugin and a solver for vcpolicy."""
