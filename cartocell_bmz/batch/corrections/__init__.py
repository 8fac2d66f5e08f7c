"""The user's corrections to the labels of a results folder."""
