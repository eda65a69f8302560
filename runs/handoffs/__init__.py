"""The optional shape of a checkpoint that another agent or a person can pick up, and its Markdown form."""
