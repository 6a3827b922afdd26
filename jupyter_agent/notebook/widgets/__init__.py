"""What a person can click in a notebook: cards, the table preview and the form."""
