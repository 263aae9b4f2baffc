"""AMD's CK Tile programming model in Python."""

from cktile._api.distributions import *  # noqa: F403
from cktile._api.numerics import *  # noqa: F403
from cktile._api.pictures import *  # noqa: F403
