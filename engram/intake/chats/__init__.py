"""Reading the agent hosts' transcripts."""
