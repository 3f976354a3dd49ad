"""Turning notes, chats, guidance files and other stores into candidates."""
