"""Making and checking SSH signatures."""
