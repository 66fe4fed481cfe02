"""The verb plan and its result, and a module for each kind of plan."""
