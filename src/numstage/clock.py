"""One count for values, slots and regions, so that a comparison tells which was made first."""

import itertools

now = itertools.count().__next__
