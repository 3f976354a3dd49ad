"""From candidates to a signed commit: the plan, its preview and replay, the inbox, consent, and signing."""
