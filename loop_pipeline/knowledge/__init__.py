"""From conversations and documents to claims, and from claims to the entries that search serves."""
