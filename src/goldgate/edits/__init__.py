"""The kinds of golden edit: to cases, to settings and to the files that grade."""
