"""Settings, cases and the other plain records that every layer shares."""
