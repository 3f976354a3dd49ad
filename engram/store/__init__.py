"""A store on disk: finding it, its files, its lock and journal, and git."""
