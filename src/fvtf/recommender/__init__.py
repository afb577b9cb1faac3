"""The trained thing: how it is fitted, asked, changed and kept on disk."""
