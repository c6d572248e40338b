"""The rules and replays that make new config versions."""
