"""Runs a kernel's synchronisation as the hardware would, on small inputs.

    trace -> program -> sample -> events -> hardware -> fault

`trial` drives that for one case of a kernel, and `outcome` for all of them.
"""
