"""The checks that refuse: secrets, prompt injection, unsafe paths, and replies that are not a plain yes."""
