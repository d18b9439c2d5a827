"""Find the agent in a repository by reading its source, and never running it.

`outline` reads each file, and `code` links their definitions. `callables` and `web_routes` propose
candidates, and `discovery.find_agents` ranks them.
"""
