"""Settings for the whole suite."""

import os

import numstage

# Tests must compile what they check, and must leave nothing in the developer's cache.
os.environ["NUMSTAGE_CACHE"] = "off"
# A built-in rule that fails must fail the test, and not be skipped with a warning.
numstage.config.on_opt_error = "raise"
