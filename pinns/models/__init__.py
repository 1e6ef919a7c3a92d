"""The engine, and one LightningModule for each kind of problem."""
