"""What the agent told enough different users is shared, in the words that their conversations have in common."""
