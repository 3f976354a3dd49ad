"""A store in git: finding it, its files, pins, keys and signatures, the journal and the memory branch."""
