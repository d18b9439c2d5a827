"""Between the agent and its model: record, replay, pace and price. Start at `relaying.py`."""
