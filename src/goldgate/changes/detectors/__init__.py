"""Find prompts, model strings and tools in the bytes of one file. Nothing here does I/O."""
