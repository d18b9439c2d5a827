"""Getting answers from the user's agent.

A trial passes through these modules, from the top down:

- `runner` queues it, and `retries` asks it again if it crashes or times out;
- `conversation` runs its hooks and its turns;
- `kinds` opens the agent, and `command`, `functions`, `http` or `prompt` asks it one turn;
- `instance` owns the agent's processes, which run in a folder from `workplace`;
- `observing` records the files and services that those processes use.
"""
