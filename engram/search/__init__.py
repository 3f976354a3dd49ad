"""Terms, scores and snippets: the parts of search that need no database."""
