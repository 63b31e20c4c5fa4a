"""The personal speech service, over HTTP and a WebSocket."""
