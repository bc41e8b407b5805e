"""All that the script of the page knows, as plain data. It works out no figure of its own."""
