"""`history`, `show` and `report`: fetching past runs, analysing them and showing them."""
