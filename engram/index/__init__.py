"""The SQLite cache, its search terms and its ranking. It only narrows: `trust` decides what is served."""
