"""What is in a cluster: decoded objects and the incremental store that holds them."""
