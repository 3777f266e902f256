"""Prints the API's OpenAPI document, from which the dashboard's types are generated."""

import asyncio
import sys
from unittest.mock import Mock

import httpx

from kraken_server.api.app import create_app

# The document depends only on the routes, so the app is called in-process, without a daemon.
transport = httpx.ASGITransport(create_app(Mock(), hosts=[], prefix=""))
response = asyncio.run(httpx.AsyncClient(transport=transport).get("http://localhost/openapi.json"))
sys.stdout.buffer.write(response.raise_for_status().content)
