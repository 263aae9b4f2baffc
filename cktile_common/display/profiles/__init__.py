"""A kernel's profile, and its forms as text and as a page."""
