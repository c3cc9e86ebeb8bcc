"""Why a call cannot be replayed."""


class NotReplayable(Exception):
    """Its message completes the warning "f runs eagerly, because it ..."."""
