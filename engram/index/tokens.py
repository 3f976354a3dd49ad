"""What a text costs a model to read."""


def estimate_tokens(text: str) -> int:
    """Counts a token for four ASCII characters, and one for each other character."""
    plain = len(text.encode("ascii", errors="ignore"))
    return -(-plain // 4) + len(text) - plain
