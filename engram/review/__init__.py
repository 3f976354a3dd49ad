"""Plans, the inbox and approval: the only code that writes memory or policy."""
