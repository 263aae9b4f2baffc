"""Memory as a kernel sees it: addresses and the pages behind them."""
