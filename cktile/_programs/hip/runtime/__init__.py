"""The server's side of HIP: each module serves a family of its functions, over one `Device`."""
