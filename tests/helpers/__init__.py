"""Data generators, oracles and assertions that the tests share."""
