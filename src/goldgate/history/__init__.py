"""Past runs: the queries, and the pages that show them."""
