"""Reading verified memory: search, load, staleness, history, the guards in force, and counts of their use."""
