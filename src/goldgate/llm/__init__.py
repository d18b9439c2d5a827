"""Calling models. This is the only package that uses their SDKs.

A call of goldgate's own starts in `endpoint.py`. It and the relay's calls then pass through
`dispatch.py` for their cache marks and rate limits, and are charged in `ledger.py`.
"""
