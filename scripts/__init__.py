"""The command line, and the recipes that chain the stages."""
