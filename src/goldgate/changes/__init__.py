"""What a change touches: the surface, the detectors and the selection of cases."""
