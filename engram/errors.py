"""Expected failures. Each message names the file, the cause and the next step."""


class EngramError(Exception):
    """The command failed, or a check found problems."""

    exit_status = 1


class Refused(EngramError):
    """The input was wrong, or a gate said no. Nothing was written."""

    exit_status = 2


class PlanChanged(Refused):
    """The plan is no longer the one that the person saw. Nothing was written."""


class Paused(EngramError):
    """A person has to decide something first. Nothing was written to memory."""

    exit_status = 3
