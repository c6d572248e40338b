"""How each kind of task is done, learned from tool calls: events → call_sequences → task runs → procedures."""
