"""The tables that hold each native function to NumPy. See `cases`."""
