"""`dotswarm flash`, through the real mpremote and esptool, to real MicroPython on a pty."""

import errno
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import serial

import dotswarm
from dotswarm._links.board_port import BoardPort
from dotswarm._provision import esptool, images
from rig.images import CHIPS, make_image

X, W = np.arange(600).reshape(30, 20) % 251, np.arange(20) - 9
HOME = {"home": {"password": "wifi-secret"}}


def computes(url):
    with dotswarm.connect(url) as fleet:
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
        return [board.name for board in fleet.boards]


def files(board):
    """Return a board's files, but for its log, which each restart may change."""
    folder = board.world.folder
    paths = [p for p in folder.rglob("*") if p.is_file() and p.parent.name != "dotswarm_log"]
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths}


def flash(cli, board, *options):
    status, output, notes = cli("flash", "--port", board.port, "--json", *options)
    assert status == 0, notes
    return json.loads(output)[0]


def refusal(cli, *options):
    status, _, notes = cli("flash", *options)
    assert status == 1
    return notes.splitlines()[-1]


def test_one_command_puts_a_new_board_in_the_list_and_it_computes(cli, usb_board):
    board = usb_board()
    status, output, _ = cli("flash")
    assert status == 0
    assert output == f"esp32c3-abc000 on {board.port} is ready: dotswarm boards --fleet serial://\n"
    assert "esp32c3-abc000" in cli("boards")[1]
    assert computes("serial://") == ["esp32c3-abc000"]
    assert not board.overflowed


def test_a_second_run_changes_only_what_differs(cli, usb_board):
    board = usb_board()
    flash(cli, board, "--name", 'Küche "1"', "--ram", 20000)
    before = files(board)
    assert flash(cli, board)["written"] == []

    package = board.world.folder / "lib" / "dotswarm_node"
    (package / "roles/store.mpy").write_bytes(b"M\6 damaged")
    (package / "node.py").write_text("raise ValueError('an old source file hides the .mpy')")
    assert flash(cli, board)["written"] == ["lib/dotswarm_node/roles/store.mpy"]
    assert files(board) == before
    assert computes(f"serial://?port={board.port}") == ['Küche "1"']
    assert flash(cli, board, "--name", "b1")["written"] == ["dotswarm.json"]


def test_settings_outlast_other_links_and_an_erasure(cli, usb_board, quick_copy, wifi):
    board = quick_copy(usb_board(networks=HOME, attempt_ms=50))
    path = board.world.folder / "dotswarm.json"
    flash(cli, board, "--name", "b0", "--ram", 20000, "--no-test", *wifi)
    settings = json.loads(path.read_text())
    settings["mqtt"]["wifi"]["patience_s"] = 120
    path.write_text(json.dumps(settings))
    Path("c3.bin").write_bytes(make_image("ESP32-C3"))
    flash(cli, board, "--link", "gateway", "--erase", "--yes", "--image", "c3.bin")
    flash(cli, board, "--link", "mqtt")
    assert json.loads(path.read_text()) == {
        **settings,
        "espnow": {"fleet": "default", "channel": 1},
    }


def test_a_users_own_files_are_kept(cli, usb_board):
    board = usb_board()
    own = {"main.py": b"while True: pass\n", "main_old1.py": b"older", "data.csv": b"1,2"}
    for name, data in own.items():
        (board.world.folder / name).write_bytes(data)
    board.reset()
    flash(cli, board)
    after = files(board)
    assert [after[name] for name in ("main_old2.py", "main_old1.py", "data.csv")] == [*own.values()]


@pytest.mark.parametrize("cut", [4000, 40000])
def test_an_interrupted_deployment_is_repaired_by_the_next_run(cli, usb_board, cut):
    board = usb_board()
    flash(cli, board, "--name", "b0")
    whole = files(board)
    for path in board.world.folder.rglob("*.mpy"):
        path.write_bytes(path.read_bytes() + b"of another release")
    board.unplug_after = cut
    assert "run flash again, which repairs it" in refusal(cli, "--port", board.port)
    assert "main.py" not in files(board)
    board.plug()
    flash(cli, board)
    assert files(board) == whole
    assert computes(f"serial://?port={board.port}") == ["b0"]


def test_a_board_that_crashes_at_every_boot_can_be_flashed_again(cli, usb_board, eventually):
    board = usb_board()
    flash(cli, board, "--name", "b0")
    (board.world.folder / "dotswarm.json").write_text("{broken")
    board.reset()
    eventually(lambda: board.heard.count(b"ValueError") >= 2)  # It has restarted by itself.
    with pytest.raises(dotswarm.LinkError, match=r"ValueError.*run `dotswarm flash"):
        dotswarm.connect(f"serial://?port={board.port}", timeout=4)
    flash(cli, board, "--name", "b0")
    assert computes(f"serial://?port={board.port}") == ["b0"]
    assert files(board)["dotswarm_old1.json"] == b"{broken"


def test_all_flashes_a_radio_fleet_and_goes_on_past_a_failure(cli, usb_board, quick_copy):
    _, busy, _ = [quick_copy(usb_board()) for _ in range(3)]
    assert "choose with --port, or use --all" in refusal(cli)
    radio = "--channel", 6, "--fleet-name", "lab"
    with serial.Serial(busy.port, exclusive=True):
        message = refusal(cli, "--all", "--link", "espnow", "--name", "node", *radio)
    assert "1 board failed" in message
    gateway = quick_copy(usb_board())
    flash(cli, gateway, "--link", "gateway")
    with pytest.raises(dotswarm.BoardError, match=r"heard no board.*fleet name and channel"):
        dotswarm.connect("espnow://", timeout=2)
    flash(cli, gateway, *radio)
    assert computes("espnow://?boards=2") == ["node-abc000", "node-abc002"]


@pytest.mark.parametrize("chip", CHIPS)
def test_esptool_puts_the_image_where_the_chip_boots(cli, usb_board, chip):
    board, image = usb_board(chip, blank=True), Path("image.bin")
    image.write_bytes(make_image(chip))
    port = BoardPort(board.port)
    found = esptool.identify(port)
    assert found.mac == board.mac
    assert found.build == chip.replace("ESP32", "ESP32_GENERIC").replace("-", "_")
    esptool.install(port, found, images.check(image, found.family))
    assert board.bootloader.flash.find(image.read_bytes()) == CHIPS[chip][1]
    assert board.bootloader.erasures == 1


def test_a_blank_board_is_erased_only_with_consent(cli, usb_board, impatient, monkeypatch):
    board = usb_board(blank=True)
    Path("c3.bin").write_bytes(make_image("ESP32-C3"))
    Path("s3.bin").write_bytes(make_image("ESP32-S3"))
    assert "No MicroPython answers" in refusal(cli, "--port", board.port, "--image", "c3.bin")
    message = refusal(cli, "--port", board.port, "--image", "s3.bin", "--yes")
    assert "is for ESP32-S3, and the board has an ESP32-C3" in message
    assert not board.bootloader.erasures

    questions = []
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda question, err: questions.append(question) or True)
    flash(cli, board, "--image", "c3.bin", "--name", "b0")
    assert ["Erase everything" in question for question in questions] == [True]
    assert computes(f"serial://?port={board.port}") == ["b0"]


def test_an_old_micropython_is_named_and_then_replaced(cli, usb_board, quick_copy):
    board = quick_copy(usb_board())
    board.version = b"(1, 22, 2)"
    message = refusal(cli, "--port", board.port)
    assert "has MicroPython 1.22.2, and dotswarm needs 1.29; run flash with --yes" in message
    Path("c3.bin").write_bytes(make_image("ESP32-C3"))
    assert flash(cli, board, "--image", "c3.bin", "--yes")["written"]


def test_an_unsupported_chip_is_named(cli, usb_board, impatient):
    board = usb_board("ESP32-H2", blank=True)
    assert "is ESP32-H2, and dotswarm can flash" in refusal(cli, "--port", board.port, "--yes")


def test_a_missing_busy_or_forbidden_port_gets_its_remedy(cli, usb_board, monkeypatch):
    def explanations(port):
        with pytest.raises(dotswarm.LinkError) as caught:
            dotswarm.connect(f"serial://?port={port}")
        assert refusal(cli, "--port", port) == f"dotswarm: {caught.value}"
        return str(caught.value)

    assert "No board is on USB" in refusal(cli)
    assert "no serial port /no/such; plug the board in" in explanations("/no/such")
    port = usb_board().port
    with serial.Serial(port, exclusive=True):
        assert "is in use; close the program" in explanations(port)

    def forbid(path, *arguments, open=os.open, **options):  # No mode would stop root.
        if path == port:
            raise PermissionError(errno.EACCES, "Permission denied")
        return open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", forbid)
    assert "usermod -aG dialout" in explanations(port)


def test_a_board_joins_a_broker_and_no_password_is_shown(cli, usb_board, broker, wifi, monkeypatch):
    board = usb_board(networks=HOME)
    status, *texts = cli("flash", "--port", board.port, "--name", "b0", *wifi)
    assert status == 0
    texts += cli("boards")[1:]
    texts.append(Path(os.environ["DOTSWARM_CONFIG"], "records.json").read_text())
    assert "b0" in texts[2]
    for secret in ("wifi-secret", broker.account.password):
        assert secret not in "".join(texts)

    # The board keeps them, so an update needs neither.
    monkeypatch.delenv("DOTSWARM_WIFI_PASSWORD")
    monkeypatch.delenv("DOTSWARM_MQTT_PASSWORD")
    monkeypatch.setenv("DOTSWARM_FLEET", "serial://")
    assert flash(cli, board)["written"] == []
    assert "set DOTSWARM_WIFI_PASSWORD" in refusal(cli, "--port", board.port, *wifi)
    monkeypatch.setenv("DOTSWARM_WIFI_PASSWORD", "another")
    assert "no network" in refusal(cli, "--port", board.port, "--ssid", "hmoe", "--timeout", 1)
    assert computes(broker.account.url) == ["b0"]


def test_the_network_test_names_the_step_that_failed(
    cli, usb_board, quick_copy, broker, wifi, monkeypatch
):
    board = quick_copy(usb_board(attempt_ms=50))

    def failure(networks):
        board.world.change(networks=networks)
        return refusal(cli, "--port", board.port, "--timeout", 1, *wifi)

    message = failure({"next door": {"password": ""}})
    assert "no network called 'home'; it sees 'next door'" in message
    assert all(word in message for word in ("5 GHz", "hotspot", "USB", "ESP-NOW"))
    assert "is an enterprise network" in failure({"home": {"password": "", "security": 5}})
    assert "wrong password" in failure({"home": {"password": "another"}})
    board.world.change(attempt_ms=1500, last_failure=202)  # An earlier test's wrong password.
    assert "cannot join 'home'" in failure(HOME)
    board.world.change(attempt_ms=50, last_failure=0)
    assert "got no address" in failure({"home": {**HOME["home"], "dhcp": False}})
    monkeypatch.setenv("DOTSWARM_MQTT_PASSWORD", "wrong")
    board.world.change(networks=HOME)
    stranger = wifi[3].replace("dotswarm@", "stranger@")
    assert "refused its login" in refusal(cli, "--port", board.port, "--fleet", stranger)
    broker.child.kill()
    assert "cannot reach the broker" in failure(HOME)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--link", "lora"], "the links are serial, mqtt"),
        (["--name", "x" * 33], "1 to 32 bytes"),
        (["--link", "mqtt"], "needs a broker"),
        (["--link", "mqtt", "--fleet", "mqtt://192.0.2.1"], "name it with --ssid"),
        (["--link", "espnow", "--ssid", "home"], "are for --link mqtt"),
        (["--channel", 3], "are for --link espnow"),
        (["--roles", "combiner"], "combiner role is for --link espnow"),
        (["--txpower", 8.5], "is for --link mqtt, espnow or gateway"),
        (["--link", "espnow", "--txpower", "nan"], "takes 2 to 20 dBm"),
        (["--link", "espnow", "--ntp", "192.0.2.1"], "is for a broker with TLS"),
        (["--ntp", "ntp://192.0.2.1:123"], "name or IPv4 address"),
        (["--adc", "4,5"], "cannot sample GPIO 5; give --adc some of GPIO 0 to 4"),
    ],
)
def test_options_that_make_no_sense_leave_the_board_alone(cli, usb_board, options, message):
    board = usb_board()
    options = [*options, "--image", "never downloaded"]
    assert message in refusal(cli, "--port", board.port, "--erase", "--yes", *options)
    assert list(files(board)) == ["world.json"]
    assert not board.bootloader.erasures
