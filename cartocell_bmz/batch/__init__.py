"""From a list of inputs to a results folder."""
