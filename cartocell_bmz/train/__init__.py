"""Networks, training and export. No other part of the product imports torch."""
