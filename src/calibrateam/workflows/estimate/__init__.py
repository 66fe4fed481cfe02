"""estimate: how things are going where there is no truth yet."""
