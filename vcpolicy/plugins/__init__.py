"""The built-in plugins. They import `vcpolicy.api` alone, as a third party would."""
