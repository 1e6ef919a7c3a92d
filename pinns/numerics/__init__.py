"""Plain PyTorch that knows neither Lightning nor any one problem."""
