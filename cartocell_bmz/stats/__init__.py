"""Scores and tests: functions of arrays and tables."""
