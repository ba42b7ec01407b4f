"""Training, forecasting and the backtest, as Spark jobs."""
