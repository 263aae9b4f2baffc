"""What AMD and NVIDIA launches share: staging arrays and calling a driver."""
