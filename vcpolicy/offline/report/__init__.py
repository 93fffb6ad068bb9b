"""What `compare` and `simulate` share: running many things at once, and showing them side by side."""
