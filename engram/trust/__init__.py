"""Who approved which bytes: signatures, the verifier and root pins."""
