"""What a change touches.

`membership` decides which files count for an agent, and `surface` hashes them. `diff` lists the
changes between two surfaces, and `selection` picks the cases to run. The `detectors` only find
better names for a change, such as "tool `refund`: description changed".
"""
