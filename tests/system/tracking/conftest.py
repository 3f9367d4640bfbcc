from tests.support.tracking import *  # noqa: F403
