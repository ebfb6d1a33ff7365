"""Rules that turn replies into verdicts, and verdicts into figures."""
