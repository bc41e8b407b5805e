"""The pass that finds attention masks in a graph. It starts in search.py."""
