"""From candidates to a signed commit: the plan, its preview, the inbox, the one flow of consent, and signing."""
