"""Why a call cannot be replayed."""


class NotReplayable(Exception):
    """Says why, in words that follow "it"."""
