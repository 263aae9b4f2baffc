"""AMD's CK Tile programming model in Python."""

from cktile._api.distributions import *  # noqa: F403
