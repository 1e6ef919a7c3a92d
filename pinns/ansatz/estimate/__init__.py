"""The form for estimates: one layer of local units over all of space and time, fitted to a law and to measurements.

field.py is the network, rows.py its residuals, smoothness.py the prior on an unknown function, and posterior.py what
follows from one linearisation: the next step, the variances, the band, and the error at sensors that are left out.
"""
