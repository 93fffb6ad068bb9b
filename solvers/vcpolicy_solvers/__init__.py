"""The solvers that ship with vcpolicy. They are found by entry point, like anyone's."""
