"""Storage on disk: campaigns' folders and databases, uploads, and archives."""
