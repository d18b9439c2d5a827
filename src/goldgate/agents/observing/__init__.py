"""Recording which files of the checkout, and which local services, an agent depends on.

`footprints` joins what `files` learns from inotify and `connections` learns from /proc.
"""
