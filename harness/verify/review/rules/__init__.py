"""The rules of review, one file for each kind of suspicious change. `review` lists them."""
