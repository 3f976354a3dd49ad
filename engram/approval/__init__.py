"""Consent, and the one function that signs."""
