"""The only users of the model SDKs: calls, limits, prices and the budget."""
