"""Other tools' exports, given the columns of a log: one module for each tool."""
