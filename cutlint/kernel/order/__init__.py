"""Which effects are ordered before which.

`ways` answers for any numbers: what lies between two effects, and whether it is sure to run. `replay` answers for
sampled numbers: which threads touch which bytes, and which of their asynchronous work is still in flight.
"""
