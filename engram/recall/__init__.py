"""Reading verified memory: the index, ranking, load and explanations."""
