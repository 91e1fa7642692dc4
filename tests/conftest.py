"""Settings for the whole suite."""

import os

# Tests must compile what they check, and must leave nothing in the developer's cache.
os.environ["NUMSTAGE_CACHE"] = "off"
