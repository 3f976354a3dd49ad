"""From candidates to a plan: routing, verdicts, evidence and the inbox. Nothing here signs."""
