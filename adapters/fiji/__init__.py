"""The plugin and the macro that `fiji install` puts into Fiji."""
