"""Fixtures for the tests of `dotswarm flash`."""

from dataclasses import replace

import pytest

from dotswarm._provision import deploy, repl


@pytest.fixture
def impatient(monkeypatch):
    """For ports that are known to be silent."""
    monkeypatch.setattr(repl, "_ENTER_SECONDS", 0.2)


@pytest.fixture
def wifi(broker, monkeypatch):
    """The options that put a board on the broker; the passwords are in the environment."""
    monkeypatch.setenv("DOTSWARM_WIFI_PASSWORD", "wifi-secret")
    monkeypatch.setenv("DOTSWARM_MQTT_PASSWORD", broker.account.password)
    return "--ssid", "home", "--fleet", replace(broker.account, password="").url


@pytest.fixture
def quick_copy(monkeypatch):
    """A function after which files go straight into a board's folder, and not through its REPL.

    That saves seconds in tests of anything but the copying.
    """
    boards = []

    def copy(console, path, data):
        (target,) = [board.world.folder / path for board in boards if board.port == console.port]
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)

    monkeypatch.setattr(deploy, "_copy", copy)
    return lambda board: boards.append(board) or board
