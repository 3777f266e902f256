"""The daemon's HTTP and WebSocket API."""
