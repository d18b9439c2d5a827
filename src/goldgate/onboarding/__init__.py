"""First steps: the demo, and setting goldgate up in a repository."""
