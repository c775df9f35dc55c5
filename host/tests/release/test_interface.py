"""Every name, argument, flag, URL and JSON key of the release is still there, and unchanged."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import pytest

from dotswarm._links.account import Account
from dotswarm._settings.keys import known_key, new_key

from . import interface, outputs
from .facts import broken_promises, recorded


def test_the_python_api_is_kept():
    assert broken_promises(recorded("api"), interface.describe_api()) == []


def test_the_commands_and_their_options_are_kept():
    assert broken_promises(recorded("commands"), interface.describe_commands()) == []


def test_the_urls_are_kept():
    assert broken_promises(recorded("urls"), interface.describe_urls()) == []


def test_the_key_and_the_brokers_password_are_read_from_the_environment(monkeypatch):
    monkeypatch.setenv("DOTSWARM_KEY", key := new_key())
    monkeypatch.setenv("DOTSWARM_MQTT_PASSWORD", "from-the-environment")
    assert known_key("serial") == key
    assert Account.parse("mqtt://me@127.0.0.1/lab").password == "from-the-environment"


def lost_keys(today):
    release = recorded("json_keys")
    return broken_promises({command: release[command] for command in today}, today)


@pytest.mark.slow
def test_commands_on_files_and_emulated_boards_keep_their_json_keys(tmp_path):
    assert lost_keys(outputs.keys_of_file_commands(tmp_path)) == []


@pytest.mark.slow
def test_reproduce_keeps_its_json_keys(tmp_path):
    assert lost_keys(outputs.keys_of_reproduce(tmp_path)) == []


def test_broker_emulate_and_watch_keep_their_json_keys(micropython, tmp_path):
    assert lost_keys(outputs.keys_of_services(tmp_path)) == []


def test_flash_keeps_its_json_keys(usb_board, tmp_path):
    assert lost_keys(outputs.keys_of_flash(tmp_path, usb_board().port)) == []


def breaches(old, new):
    return broken_promises(interface.describe("it", old), interface.describe("it", new))


@pytest.mark.parametrize(
    ("changed", "passes"),
    [
        (lambda a, b=1, d=3, *, e=4, c=2: 0, True),
        (lambda a=0, b=1, *, c=2: 0, True),
        (lambda a, b=1: 0, False),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda a, d=3, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_a_function_may_gain_optional_arguments_and_change_in_no_other_way(changed, passes):
    assert (breaches(lambda a, b=1, *, c=2: 0, changed) == []) == passes


def test_a_class_may_gain_members_but_not_lose_reorder_or_demand_any():
    @dataclass
    class Old(ValueError):  # noqa: N818
        a: int

        def run(self): ...

    @dataclass
    class Grown(Old):
        b: int = 0

    class Demanding(Old, ABC):
        @abstractmethod
        def stop(self): ...

    @dataclass
    class Other:
        b: int
        a: int

    assert breaches(Old, Grown) == []
    assert breaches(Old, Demanding) == ["it: now requires method stop"]
    assert {
        "it.run is gone",
        "it: no longer subclass of ValueError",
        "it: no longer field 0 is a",
    } <= set(breaches(Old, Other))
