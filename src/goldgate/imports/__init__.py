"""Production traces, datasets and promptfoo's tests, turned into cases."""
