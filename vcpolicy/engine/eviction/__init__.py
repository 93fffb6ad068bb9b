"""Making room by evicting: who may go, and the search for the fewest."""
