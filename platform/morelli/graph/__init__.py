"""The knowledge graph of a collection, and node2vec vectors for its works."""
