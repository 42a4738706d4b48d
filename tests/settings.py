from meshglass.settings import *  # noqa: F403
