"""The REST API and page addresses of MaDDash. docs/maddash-api.md describes them."""
