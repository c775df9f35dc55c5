"""`flash` and boards' radios: transmit power, channels, slow joins, and the time for TLS."""

import json
from dataclasses import replace

import numpy as np
import pytest

import dotswarm
from dotswarm._provision import config
from dotswarm._simulation.processes.boards import SSID, WIFI_PASSWORD
from rig.certificates import issue
from rig.ntp import answer_at

X, W = np.arange(600).reshape(30, 20) % 251, np.arange(20) - 9
HOME = {"home": {"password": "wifi-secret"}}


def computes(url):
    with dotswarm.connect(url, timeout=20) as fleet:
        return np.array_equal(fleet.load(X) @ W, X @ W)


@pytest.fixture
def plug(usb_board, quick_copy):
    return lambda **facts: quick_copy(usb_board(**{"networks": HOME, "attempt_ms": 50, **facts}))


@pytest.fixture
def flash(cli):
    def run(board, *options, status=0):
        found, _, notes = cli("flash", "--port", board.port, *options)
        assert found == status, notes
        return notes

    return run


@pytest.fixture
def secure(broker, wifi, tmp_path):
    """The account on a broker that now speaks only TLS."""
    authority, broker.settings = issue(tmp_path / "ours", "localhost")
    broker.child.kill()
    broker.start()
    return replace(broker.account, host="localhost", tls=True, ca=str(authority))


@pytest.mark.parametrize("hidden", [False, True])
def test_a_board_that_joins_only_at_low_power_is_left_at_that(plug, flash, wifi, broker, hidden):
    board = plug(most_txpower=8.5, networks={"home": {**HOME["home"], "hidden": hidden}})
    assert "reaches the broker at --txpower 8.5" in flash(board, *wifi, "--timeout", 2)
    board.reset()
    assert computes(broker.account.url)
    flash(board, "--link", "espnow")
    assert (
        json.loads((board.world.folder / "dotswarm.json").read_text())["espnow"]["txpower"] == 8.5
    )


def test_power_is_lowered_only_where_it_helps_and_was_not_chosen(plug, flash, wifi):
    board = plug(networks={"home": {"password": "another"}})
    assert "wrong password" in flash(board, *wifi, status=1)
    board.world.change(networks=HOME)
    assert "txpower" not in flash(board, *wifi)
    board.world.change(most_txpower=8.5)
    assert "cannot join 'home' (status 2)" in flash(board, "--txpower", 20, status=1)


def test_weak_boards_and_gateways_are_heard_on_esp_now_at_low_power(plug, flash):
    board, gateway = plug(most_txpower=8.5), plug(most_txpower=11)
    flash(board, "--link", "espnow")
    flash(gateway, "--link", "gateway", "--txpower", 11)
    with pytest.raises(dotswarm.BoardError, match=r"heard no board.*--txpower 8\.5"):
        dotswarm.connect("espnow://", timeout=3)
    flash(board, "--txpower", 8.5)
    assert computes("espnow://")


def test_a_wrong_password_is_named_though_only_two_attempts_fit_the_timeout(plug, flash, wifi):
    """The times are a fifth of the stand-in's and of the default timeout."""
    board = plug(attempt_ms=500, networks={"home": {"password": "another"}})
    assert "wrong password" in flash(board, *wifi, "--timeout", 3, "--txpower", 20, status=1)


def test_channels_12_and_13_are_taken_only_if_the_radio_takes_them(plug, flash):
    board = plug()
    assert "--channel of 1 to 11" in flash(board, "--link", "espnow", "--channel", 12, status=1)
    assert not (board.world.folder / "dotswarm.json").exists()
    board.world.change(last_channel=13)
    flash(board, "--link", "gateway", "--channel", 13)


def test_a_missing_time_server_is_named_and_another_can_be_given(plug, flash, secure, time_server):
    board = plug(time_servers={"router.lan": time_server.port})
    options = "--ssid", "home", "--fleet", replace(secure, password="").url
    message = flash(board, *options, "--timeout", 1, status=1)
    assert "no time from pool.ntp.org; name a time server that it can reach with --ntp" in message
    flash(board, "--ntp", "router.lan")
    flash(board, "--name", "b0")  # The server stays set.
    asked = time_server.requests
    board.reset()
    assert computes(secure.url)
    assert time_server.requests == asked + 1


def test_a_certificate_that_fails_is_not_blamed_on_the_firewall(plug, flash, secure, time_server):
    board = plug(time_servers={"pool.ntp.org": time_server.port})
    time_server.answers = [answer_at(2_500_000_000)]  # In 2049, after NTP's seconds have wrapped.
    url = replace(secure, host="127.0.0.1", password="").url
    message = flash(board, "--ssid", "home", "--fleet", url, status=1)
    assert all(part in message for part in ("not trust it", "does not match", "year is 2049"))


def test_a_board_outlasts_a_time_server_that_is_silent_or_garbled(processes, secure, time_server):
    time_server.answers = [None, b"short"]
    settings = config.complete("b0", 8192, config.for_mqtt(secure, SSID, WIFI_PASSWORD))
    board = processes.add(settings, time_servers={"pool.ntp.org": time_server.port})
    assert computes(secure.url)
    assert board.child.output().count("no time from pool.ntp.org") == 2
    assert time_server.requests == 3


def test_a_rejected_certificate_has_the_time_asked_again_ever_more_rarely(
    processes, secure, time_server, eventually
):
    link = config.for_mqtt(replace(secure, host="127.0.0.1"), SSID, WIFI_PASSWORD)
    servers = {"pool.ntp.org": time_server.port}
    board = processes.add(config.complete("b0", 8192, link), time_servers=servers)
    eventually(lambda: board.child.output().count("does not match") >= 5)
    assert time_server.requests == 4  # At the start, and after rejections 1, 2 and 4.
