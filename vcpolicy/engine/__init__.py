"""One scheduling cycle as a pure function. Nothing here knows of files, the network or a solver library."""
