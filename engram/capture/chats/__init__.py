"""Reading the agent hosts' transcripts, with one module for each host's format."""
