"""Files that are copied into the user's repository, with their settings filled in."""
