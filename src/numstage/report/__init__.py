"""What a call compiles to, and why. This package is loaded when the first report is asked for.

recording   compiles apart from the function's own code, and notes each stage on the way
findings    what a scheduled graph shows: kernels, copies, calls out, memory
guards      the conditions on a call in words, and how two stagings' conditions differ
profile     timers around kernels and calls
record      `Report`, as data and as text
page        `Report` as HTML
"""

from .record import Report
from .recording import record

__all__ = ["Report", "record"]
