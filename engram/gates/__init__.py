"""Pure decisions about what may become memory and who may see it."""
