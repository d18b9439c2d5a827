"""Find prompts, model ids and tools in the bytes of one file. Nothing here does I/O.

`reading.read` is the entry. It parses the file into a `syntax.Node` tree, whatever the language,
and `rules` and `tools` mark that tree with the help of `vocabulary` and `paths`.
"""
