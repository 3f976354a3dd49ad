"""Proposers: programs, usually models, that read a note or chat and suggest candidates. They approve nothing."""
